"""An export as named columns and rows."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.exports.cells import ABSENT, Row, as_text, is_blank
from ticketproof.exports.header import positions
from ticketproof.strict import compact

_MAX_LISTED = 200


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
