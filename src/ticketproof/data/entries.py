"""The rows of an export that can become tickets, with their labels still as spelled."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ticketproof.data.columns import Column, Row, as_text, fold, paths_in, spread, ticket_text
from ticketproof.data.labels import Spelling
from ticketproof.data.table import Table
from ticketproof.data.tags import APART
from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.suite import Contract
from ticketproof.suite.tickets import MAX_ID_CHARACTERS, MAX_TEXT_CHARACTERS
from ticketproof.text import some

_SHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}

LeftOut = defaultdict[str, list[str]]  # by reason, the rows' lines


@dataclass(frozen=True)
class Recipe:
    """How rows become tickets."""

    text: Sequence[str]
    labels: Sequence[str]
    id: str | None = None
    contract: Contract | None = None  # None: infer one
    spelling: Spelling = Spelling()  # noqa: RUF009 (it is a tuple)
    keep_unlabelled: bool = False
    tags: Sequence[str] = ()  # those of `labels` that hold sets
    keep: Sequence[str] = ()
    split_by: str | None = None

    @property
    def columns(self) -> list[str]:
        return [*self.text, *self.labels, *filter(None, [self.id])]

    def holds_tags(self, label: str, field: str) -> bool:
        if contract := self.contract:
            tags = contract.labels(field) or ()
            return contract.kind(field) == "set" and all(isinstance(tag, str) for tag in tags)
        return label in self.tags


class Entry(NamedTuple):
    file: int
    source: str
    line: int
    id: str
    text: str
    spellings: tuple[str, ...]  # one for each label column
    kept: dict[str, str]
    date: str

    @property
    def place(self) -> str:
        return _place(self.file, self.source, self.line)


def read_entries(
    tables: Sequence[Table], recipe: Recipe, fields: Sequence[str]
) -> tuple[list[Entry], LeftOut]:
    entries: dict[tuple[int, str], Entry] = {}
    left_out: LeftOut = defaultdict(list)
    for file, table in enumerate(tables):
        reader = _Reader(table, recipe, fields)
        for number, row in enumerate(table.rows(), 1):
            try:
                entry = reader.read(file, number, row)
                if entries.setdefault((file, entry.id), entry) is not entry:
                    raise ValueError("the id of an earlier row")
            except ValueError as reason:
                left_out[str(reason)].append(_place(file, table.source, row.line))
    return list(entries.values()), left_out


class _Reader:
    def __init__(self, table: Table, recipe: Recipe, fields: Sequence[str]) -> None:
        self._source, self._recipe = table.source, recipe
        self._texts = [table.column(name) for name in recipe.text]
        self._kept = [table.column(name) for name in recipe.keep]
        self._labels = list(
            zip(map(table.column, recipe.labels), recipe.labels, fields, strict=True)
        )
        self._tags = {label for _, label, field in self._labels if recipe.holds_tags(label, field)}
        self._id, self._date = (
            table.column(n) if n else None for n in (recipe.id, recipe.split_by)
        )
        self._refuse_leaks()
        for name in {column.name for column in self._kept} & {"id", "text", "expected"}:
            raise TicketproofError(
                f"a ticket has its own {name}; rename it, as in --keep new={name}"
            )

    def read(self, file: int, number: int, row: Row) -> Entry:
        """Or `ValueError`, with why the row is left out."""
        text = ticket_text(cell for column in self._texts for cell in column.cells(row))
        if not 0 < len(text) <= MAX_TEXT_CHARACTERS:
            raise ValueError(f"over {MAX_TEXT_CHARACTERS:,} characters" if text else "no text")
        counted = f"{'test' if file else 'row'}-{number:04}"
        name = _only("the id", self._id.cells(row)) if self._id else counted
        if not 0 < len(name) <= MAX_ID_CHARACTERS:
            raise ValueError(f"an id of over {MAX_ID_CHARACTERS} characters" if name else "no id")
        spellings = tuple(self._label(*label, row) for label in self._labels)
        kept = {c.name: ", ".join(_filled(spread(c.cells(row)))) for c in self._kept}
        date = _only("the date", spread(self._date.cells(row))) if self._date else ""
        return Entry(file, self._source, row.line, name, text, spellings, kept, date)

    def _label(self, column: Column, label: str, field: str, row: Row) -> str:
        cells, contract = column.cells(row), self._recipe.contract
        is_list = isinstance(cells[0], list)
        nested = contract and {"array", "object"} & set(contract.fields[field].types)
        if label in self._tags or not nested:
            if inner := next((c for c in spread(cells) if isinstance(c, dict | list) and c), None):
                paths = some(paths_in(next(c for c in cells if inner in spread([c])), label))
                raise TicketproofError(
                    f"{self._source}:{row.line}: {label} holds objects; name a path in it "
                    f"({paths}), or give --schema"
                )
            cells = spread(cells)
        if label in self._tags:
            tags = _filled(cells)
            return "".join(tag + APART for tag in tags) if is_list or tags[1:] else "".join(tags)
        if (spelling := _only(field, cells, "; --tags reads them as a set")) in _SHEET_ERRORS:
            raise ValueError(f"{field} holds a spreadsheet error")
        return spelling

    def _refuse_leaks(self) -> None:
        used = list(self._texts)
        for column, label, _ in self._labels:
            if column in used or any(column.lies_in(text) for text in self._texts):
                twice = column in used[len(self._texts) :]
                role = "--label" if twice else "--text, which would show the answer"
                raise TicketproofError(
                    f"the label column {compact(label)} is already given as {role}"
                )
            used.append(column)


def _place(file: int, source: str, line: int) -> str:
    return f"{line} of {source}" if file else str(line)


def _filled(cells: Sequence[Any]) -> list[str]:
    return [text for cell in cells if (text := as_text(cell).strip())]


def _only(name: str, found: Sequence[Any], advice: str = "") -> str:
    """The one value under a header that may be repeated."""
    cells = [cell for cell in found if as_text(cell).strip()]
    if len(cells) > 1 and len({fold(as_text(cell)) for cell in cells}) > 1:
        raise ValueError(f"{name} has several values{advice}")
    if cells and isinstance(cells[0], float):
        # Stored as a number, 1.234 must not be taken for thousands.
        return f"{cells[0]!r}0" if repr(cells[0])[-4:-3] == "." else repr(cells[0])
    return as_text(cells[0]).strip() if cells else ""
