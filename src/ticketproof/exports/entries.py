"""Picking the id, text and labels out of an export's rows."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ticketproof.errors import TicketproofError
from ticketproof.exports.cells import Row, as_text, fold, ticket_text
from ticketproof.exports.table import Column, Table
from ticketproof.strict import compact
from ticketproof.suite import Contract
from ticketproof.suite.tickets import MAX_ID_CHARACTERS, MAX_TEXT_CHARACTERS

_SHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}


@dataclass(frozen=True)
class Recipe:
    """How rows become tickets."""

    text: Sequence[str]
    labels: Sequence[str]
    id: str | None = None
    contract: Contract | None = None  # None: infer one
    decimal: str | None = None
    keep_unlabelled: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.text, *self.labels, *filter(None, [self.id])]


class Entry(NamedTuple):
    line: int
    id: str
    text: str
    spellings: tuple[str, ...]  # one for each label column


def read_entries(table: Table, recipe: Recipe) -> tuple[list[Entry], dict[str, list[int]]]:
    """The rows that can become tickets, and the lines of the others by reason."""
    texts = [table.column(name) for name in recipe.text]
    labels = {name: table.column(name) for name in recipe.labels}
    ids = table.column(recipe.id) if recipe.id else None
    _refuse_leaks(recipe, texts, labels)
    entries: dict[str, Entry] = {}
    left_out = defaultdict(list)
    for number, row in enumerate(table.rows(), 1):
        try:
            text = ticket_text(cell for column in texts for cell in column.cells(row))
            if not 0 < len(text) <= MAX_TEXT_CHARACTERS:
                raise ValueError(f"over {MAX_TEXT_CHARACTERS:,} characters" if text else "no text")
            name = _only("the id", ids, row) if ids else f"row-{number:04}"
            if not 0 < len(name) <= MAX_ID_CHARACTERS:
                raise ValueError(
                    f"an id of over {MAX_ID_CHARACTERS} characters" if name else "no id"
                )
            if name in entries:
                raise ValueError("the id of an earlier row")
            spellings = tuple(_label(*label, row, recipe) for label in labels.items())
            entries[name] = Entry(row.line, name, text, spellings)
        except ValueError as reason:
            left_out[str(reason)].append(row.line)
    return list(entries.values()), left_out


def _refuse_leaks(recipe: Recipe, texts: list[Column], labels: dict[str, Column]) -> None:
    used = list(texts)
    for name in recipe.labels:
        if labels[name] in used:
            role = "--text, which would show the answer" if labels[name] in texts else "--label"
            raise TicketproofError(f"the label column {compact(name)} is already given as {role}")
        used.append(labels[name])


def _label(name: str, column: Column, row: Row, recipe: Recipe) -> str:
    if not recipe.contract and any(isinstance(cell, dict | list) for cell in column.cells(row)):
        raise ValueError(f"{name} holds a list or an object, which needs --schema")
    if (spelling := _only(name, column, row)) in _SHEET_ERRORS:
        raise ValueError(f"{name} holds a spreadsheet error")
    return spelling


def _only(name: str, column: Column, row: Row) -> str:
    """The one value under a header that may be repeated."""
    cells = [cell for cell in column.cells(row) if as_text(cell).strip()]
    if len(cells) > 1 and len({fold(as_text(cell)) for cell in cells}) > 1:
        raise ValueError(f"{name} has several values")
    if cells and isinstance(cells[0], float):
        # Stored as a number, 1.234 must not be taken for thousands.
        return f"{cells[0]!r}0" if repr(cells[0])[-4:-3] == "." else repr(cells[0])
    return as_text(cells[0]).strip() if cells else ""
