"""Making a suite and its test file out of a labelled export, and telling what was found."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ticketproof.data.draft import Draft, Recipe, draft_suite
from ticketproof.data.labels import DECIMAL_MARKS, parse_number
from ticketproof.data.readers import Export, open_bytes
from ticketproof.data.split import Split, split_tickets
from ticketproof.errors import TicketproofError
from ticketproof.files import MAX_FILE_BYTES, write_text
from ticketproof.strict import compact
from ticketproof.suite import Field, Ticket
from ticketproof.text import some

_SUITE_FILES = ("schema.json", "test.jsonl", "dev.jsonl", "suite.toml", "prompt.txt")
_TEST_FILE = """import pytest


@pytest.mark.ticket_suite({path}, modes=["fitted", "tfidf"])
def test_ticket(ticket_case):
    ticket_case.check()
"""

RARE = 5  # dev tickets; with fewer, a label is seldom learnt
_MAX_LABELS = 100


def create_suite(
    folder: Path, export: Export, recipe: Recipe, test_share: float | None = None
) -> list[str]:
    """Write the suite, and return what there is to tell about it."""
    if folder.is_file():
        raise TicketproofError(f"{folder}: is a file; name a new folder for the suite")
    if taken := [name for name in _SUITE_FILES if (folder / name).exists()]:
        raise TicketproofError(f"{folder}: already has {taken[0]}; a suite is never overwritten")
    with open_bytes(export.path) as stream:
        table = export.table(stream, recipe.columns)
        draft = draft_suite(table, recipe)
    if len(draft.tickets) < 2:
        cause = f"{table.source}: a suite needs two labelled tickets, and has {len(draft.tickets)}"
        raise TicketproofError("\n".join([cause, *describe_left_out(draft)]))
    choices = [name for name in draft.contract.fields if draft.contract.values(name)]
    split = split_tickets(draft.tickets, choices, test_share)
    if not split.test:
        raise TicketproofError(f"{table.source}: all tickets say the same, so none is left to test")
    files = {
        "dev.jsonl": as_lines(split.dev),
        "test.jsonl": as_lines(split.test),
        "suite.toml": f"text_columns = [{', '.join(map(_quoted, recipe.text))}]\n",
        "schema.json": json.dumps(draft.contract.schema, ensure_ascii=False, indent=2) + "\n",
    }
    if len(files["dev.jsonl"]) > MAX_FILE_BYTES:
        raise TicketproofError(f"{table.source}: a suite's file is limited to 1 GiB; export less")
    _write_all(folder, files)
    written = [f"Wrote {folder}: {', '.join(files)}", _write_test_file(folder)]
    return [f"Read {table.source} ({table.form})", *describe(draft, split), "", *written]


def as_lines(tickets: Sequence[Ticket]) -> str:
    rows = ({"id": t.id, "text": t.text, "expected": t.expected} for t in tickets)
    return "".join(compact(row) + "\n" for row in rows)


def _quoted(text: str) -> str:
    """A string that TOML and Python both read."""
    return compact(text).replace("\x7f", "\\u007f")


def _write_all(folder: Path, files: dict[str, str]) -> None:
    """All of them or none, so that a full disk or Ctrl-C leaves no half of a suite."""
    try:
        for name, text in files.items():
            write_text(folder / name, text)
    except BaseException:
        for name in files:
            (folder / name).unlink(missing_ok=True)
        raise


def _write_test_file(folder: Path) -> str:
    """Beside the suite, not in it: pytest and the snapshots write next to a test file."""
    name = folder.resolve().name
    home, relative = (folder.parent, name) if folder.name == name else (folder, ".")
    path = home / (re.sub(r"\W+", "_", f"test_{name}") + ".py")
    if path.exists():
        return f"Kept {path}, which was there already"
    write_text(path, _TEST_FILE.format(path=_quoted(relative)))
    return f"Wrote {path}"


def describe(draft: Draft, split: Split) -> Iterator[str]:
    yield f"{len(draft.tickets):,} tickets: {len(split.dev):,} dev, {len(split.test):,} test"
    for field in draft.contract.fields.values():
        yield ""
        yield from _field(field, draft, split)
    if lines := [*_duplicates(split), *describe_left_out(draft)]:
        yield from ["", *lines]


def describe_left_out(draft: Draft) -> Iterator[str]:
    reasons = sorted(draft.left_out.items(), key=lambda item: -len(item[1]))
    if reasons:
        yield f"Rows left out: {sum(len(lines) for _, lines in reasons):,}"
    for reason, lines in reasons[:_MAX_LABELS]:
        yield f"  {len(lines):,}: {reason} (line {some(map(str, lines))})"


def _field(field: Field, draft: Draft, split: Split) -> Iterator[str]:
    dev, test = (
        Counter(compact(ticket.expected.get(field.name)) for ticket in tickets)
        for tickets in (split.dev, split.test)
    )
    counts = dev + test
    yield f"{field.name}: {' or '.join(field.types)}, {len(counts):,} values"
    if draft.contract.values(field.name) is None:
        yield f"  open to others; the commonest are {some(v for v, _ in counts.most_common())}"
    else:
        yield f"  {'all':>7} {'dev':>7} {'test':>7}"
        ranked = sorted(counts, key=lambda value: (-counts[value], value))
        for value in ranked[:_MAX_LABELS]:
            yield f"  {counts[value]:7,} {dev[value]:7,} {test[value]:7,}  {value[:200]}"
        if len(ranked) > _MAX_LABELS:
            yield f"  and {len(ranked) - _MAX_LABELS:,} more"
        if rare := [value for value in ranked if dev[value] < RARE]:
            yield f"  Too rare to learn well (under {RARE} dev tickets): {some(rare)}"
    words = [value for value in field.schema.get("enum", ()) if isinstance(value, str)]
    others = [word for word in words if all(parse_number(word, m) is None for m in DECIMAL_MARKS)]
    if 0 < 2 * len(others) < len(words):
        yield f"  Read as words, not numbers, because of {some(map(compact, others))}"
    if merged := draft.merged.get(field.name):
        pairs = (f"{compact(text)} -> {compact(value)}" for text, value in merged.items())
        yield f"  Spellings merged: {some(pairs, _MAX_LABELS)}"


def _duplicates(split: Split) -> Iterator[str]:
    if split.ignored_form:
        yield "Most tickets share a form or a footer; that wording did not count as duplication."
    if groups := [group for group in split.groups if len(group) > 1]:
        yield (
            f"Duplicates and near-duplicates: {sum(map(len, groups)):,} tickets. "
            f"Each group stays on one side (groups: {len(groups):,}, largest: {len(groups[0]):,})."
        )
    disputed = []
    for group in groups:
        first = {ticket.text: ticket for ticket in reversed(group)}
        disputed += [
            f"{first[t.text].id} and {t.id}" for t in group if t.expected != first[t.text].expected
        ]
    if disputed:
        yield f"The same text with different labels: {some(disputed)}"
