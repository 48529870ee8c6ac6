"""Making a suite and its test file out of a labelled export, and telling what was found."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path

from ticketproof.data.draft import Draft, draft_suite
from ticketproof.data.entries import Recipe
from ticketproof.data.labels import DECIMAL_MARKS, parse_number
from ticketproof.data.readers import Export, open_bytes
from ticketproof.data.split import Split, split_in_order, split_tickets, values_of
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
    folder: Path, exports: Sequence[Export], recipe: Recipe, test_share: float | None = None
) -> list[str]:
    """Write the suite, and return what there is to tell about it. A second export is test."""
    if folder.is_file():
        raise TicketproofError(f"{folder}: is a file; name a new folder for the suite")
    if taken := [name for name in _SUITE_FILES if (folder / name).exists()]:
        raise TicketproofError(f"{folder}: already has {taken[0]}; a suite is never overwritten")
    with ExitStack() as stack:
        tables = [e.table(stack.enter_context(open_bytes(e.path)), recipe.columns) for e in exports]
        draft, table = draft_suite(tables, recipe), tables[0]
    if len(draft.tickets) < 2:
        cause = f"{table.source}: a suite needs two labelled tickets, and has {len(draft.tickets)}"
        raise TicketproofError("\n".join([cause, *describe_left_out(draft)]))
    if recipe.split_by or tables[1:]:
        split = split_in_order(draft.tickets, draft.ranks, test_share)
        cause = "all tickets have one date" if recipe.split_by else "one file has no usable row"
    else:
        choices = [name for name in draft.contract.fields if _is_choice(name, draft)]
        split, cause = split_tickets(draft.tickets, choices, test_share), "all tickets say the same"
    if not split.test:
        cause = f"{table.source}: {cause}, so none is left to test"
        raise TicketproofError("\n".join([cause, *describe_left_out(draft)]))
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
    read = [f"Read {each.source} ({each.form})" for each in tables]
    if recipe.split_by:
        read.append(f"Test is the tickets from {sorted(draft.ranks)[-len(split.test)]} on")
    return [*read, *describe(draft, split), "", *written]


def _is_choice(name: str, draft: Draft) -> bool:
    contract = draft.contract
    return bool(contract.labels(name) if contract.kind(name) == "set" else contract.values(name))


def as_lines(tickets: Sequence[Ticket]) -> str:
    rows = ({"id": t.id, "text": t.text, "expected": t.expected, **t.columns} for t in tickets)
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
        yield f"  {len(lines):,}: {reason} (line {some(lines)})"


def _field(field: Field, draft: Draft, split: Split) -> Iterator[str]:
    dev, test = (
        Counter(compact(value) for ticket in tickets for value in values_of(ticket, field.name))
        for tickets in (split.dev, split.test)
    )
    counts = dev + test
    yield f"{field.name}: {' or '.join(field.types)}, {len(counts):,} values"
    if not _is_choice(field.name, draft):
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
    if words and not others:
        yield "  Read as codes, so each keeps its spelling; --decimal . reads them as numbers"
    if field.name in draft.like_tags:
        yield "  These look like lists: give the column as --tags, in place of --label, for a set"
    if merged := draft.merged.get(field.name):
        pairs = (f"{compact(text)} -> {compact(value)}" for text, value in merged.items())
        yield f"  Spellings merged: {some(pairs, _MAX_LABELS)}"


def _duplicates(split: Split) -> Iterator[str]:
    if split.ignored_form:
        yield "Most tickets share a form or a footer; that wording did not count as duplication."
    groups = [group for group in split.groups if len(group) > 1]
    if not split.drawn:
        tested = set(map(id, split.test))
        sides = ([id(ticket) in tested for ticket in group] for group in groups)
        if echoes := sum(sum(side) for side in sides if not all(side)):
            yield f"Test tickets with a duplicate or near-duplicate in dev: {echoes:,}"
    elif groups:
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
