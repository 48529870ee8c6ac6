"""Making a suite, and a test file for it, out of a labelled export."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from ticketproof.errors import TicketproofError
from ticketproof.exports.draft import draft_suite
from ticketproof.exports.entries import Recipe
from ticketproof.exports.findings import describe, describe_left_out
from ticketproof.exports.formats import Export
from ticketproof.exports.source import open_bytes
from ticketproof.exports.split import split_tickets
from ticketproof.files import MAX_FILE_BYTES, write_text
from ticketproof.strict import compact
from ticketproof.suite import Ticket

_SUITE_FILES = ("schema.json", "test.jsonl", "dev.jsonl", "suite.toml", "prompt.txt")
_TEST_FILE = """import pytest


@pytest.mark.ticket_suite({path}, modes=["fitted", "tfidf"])
def test_ticket(ticket_case):
    ticket_case.check()
"""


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
        "dev.jsonl": _as_lines(split.dev),
        "test.jsonl": _as_lines(split.test),
        "suite.toml": f"text_columns = [{', '.join(map(_quoted, recipe.text))}]\n",
        "schema.json": json.dumps(draft.contract.schema, ensure_ascii=False, indent=2) + "\n",
    }
    if len(files["dev.jsonl"]) > MAX_FILE_BYTES:
        raise TicketproofError(f"{table.source}: a suite's file is limited to 1 GiB; export less")
    _write_all(folder, files)
    written = [f"Wrote {folder}: {', '.join(files)}", _write_test_file(folder)]
    return [f"Read {table.source} ({table.form})", *describe(draft, split), "", *written]


def _as_lines(tickets: Sequence[Ticket]) -> str:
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
