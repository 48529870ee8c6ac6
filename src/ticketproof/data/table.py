"""An export as named columns and rows, and what its cells say, whichever format it came in."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, NamedTuple

from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.text import tidied

ABSENT: Any = object()  # a key that a JSON record does not have, as opposed to a null
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff")

HEADER_WITHIN = 50  # rows from the top
_LONGEST_NAME = 1000

_MAX_LISTED = 200


class Row(NamedTuple):
    line: int  # in a workbook the row, in a JSON array the record
    cells: list[Any]


def as_text(cell: Any) -> str:
    if cell is None or cell is ABSENT:
        return ""
    return cell if isinstance(cell, str) else compact(cell)


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(map(str.strip, map(as_text, cells)))


def ticket_text(cells: Iterable[Any]) -> str:
    """The text that a mode sees: the same for `init` and `classify`, and on every system."""
    return tidied("\n\n".join(filter(None, (as_text(cell).strip() for cell in cells))))


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """What the spellings of one name share: no letter case, stray space or final period."""
    plain = tidy(unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)).casefold()
    return plain.removesuffix(".") or plain


def positions(name: str, columns: Sequence[str]) -> list[int]:
    """Where `name` is: as typed, else in any spelling, else as Jira writes a custom field."""
    if exact := [i for i, column in enumerate(columns) if column.strip() == name.strip()]:
        return exact
    folded = [fold(column[:_LONGEST_NAME]) for column in columns]
    for spelling in (fold(name), f"custom field ({fold(name)})"):
        if spelling in folded:
            return [i for i, column in enumerate(folded) if column == spelling]
    return []


def find_header(rows: Iterable[Row], wanted: Sequence[str]) -> tuple[tuple[int, int], Row]:
    """The first row with the most of the wanted names, and how well it does as a header.

    When no row has any, the first that is about as wide as the table, to list its names.
    """
    filled = [(row, sum(bool(as_text(cell).strip()) for cell in row.cells)) for row in rows]
    widths = sorted(width for _, width in filled if width) or [0]
    usual = widths[len(widths) // 2]

    def rate(row: Row, width: int) -> tuple[int, int]:
        names = [as_text(cell) for cell in row.cells]
        return sum(bool(positions(name, names)) for name in wanted), min(width, usual)

    rated = ((rate(row, width), row) for row, width in filled)
    return max(rated, key=lambda pair: pair[0], default=((0, 0), Row(0, [])))


@dataclass(frozen=True, slots=True)
class Column:
    """The cells under one name. Jira repeats a header; a JSON cell may have keys inside."""

    positions: list[int]
    keys: tuple[str, ...] = ()

    def cells(self, row: Row) -> list[Any]:
        found = [row.cells[position] for position in self.positions]
        for key in self.keys:
            found = [cell.get(key, ABSENT) if isinstance(cell, dict) else ABSENT for cell in found]
        return found


@dataclass(frozen=True)
class Table:
    source: str
    form: str  # how it was read, in words
    columns: list[str]
    read: Callable[[], Iterable[Row]]  # from the top at each call
    separator: str = ","
    from_spreadsheet: bool = False

    def rows(self) -> Iterator[Row]:
        """Each row that holds something, as wide as the header."""
        width = len(self.columns)
        for line, cells in self.read():
            if not is_blank(cells[width:]):
                raise TicketproofError(
                    f"{self.source}:{line}: {len(cells)} cells under a header of {width}; "
                    f"put quotes around a text that holds {compact(self.separator)}"
                )
            if not is_blank(cells) and not self._is_header(cells):
                yield Row(line, cells[:width] + [""] * (width - len(cells)))

    def column(self, name: str) -> Column:
        if found := positions(name, self.columns):
            return Column(found)
        outer, *keys = name.split(".")
        nested = Column(positions(outer, self.columns), tuple(keys))
        if nested.positions and any(
            cell is not ABSENT for row in self.rows() for cell in nested.cells(row)
        ):
            return nested
        names = [c.strip()[:80] for c in dict.fromkeys(self.columns) if c.strip()][:_MAX_LISTED]
        if not names:
            raise TicketproofError(f"{self.source}: holds no rows")
        guess = "".join(f" Did you mean {compact(c)}?" for c in get_close_matches(name, names, 1))
        raise TicketproofError(
            f"{self.source}: no column {compact(name)}.{guess} "
            f"The columns are {', '.join(map(compact, names))}"
        )

    def _is_header(self, cells: list[Any]) -> bool:
        """Exports that were joined end to end repeat their header."""
        if len(cells) < 2 or cells[1:] != self.columns[1:]:
            return False
        return as_text(cells[0]).strip('\ufeff"') == self.columns[0]
