"""An export as named columns and rows, whichever format it came in."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import islice
from typing import Any

from ticketproof.data.columns import ABSENT, Column, Row, as_text, find_column, is_blank, paths_in
from ticketproof.errors import TicketproofError
from ticketproof.strict import compact

HEADER_WITHIN = 50  # rows from the top
_MAX_LISTED = 200


def find_header(rows: Iterable[Row], wanted: Sequence[str]) -> tuple[tuple[int, int], Row]:
    """The first row with the most of the wanted names, and how well it does as a header.

    When no row has any, the first that is about as wide as the table, to list its names.
    """
    filled = [(row, sum(bool(as_text(cell).strip()) for cell in row.cells)) for row in rows]
    widths = sorted(width for _, width in filled if width) or [0]
    usual = widths[len(widths) // 2]

    def rate(row: Row, width: int) -> tuple[int, int]:
        names = [as_text(cell) for cell in row.cells]
        return sum(bool(find_column(name, names)) for name in wanted), min(width, usual)

    rated = ((rate(row, width), row) for row, width in filled)
    return max(rated, key=lambda pair: pair[0], default=((0, 0), Row(0, [])))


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
        if (found := find_column(name, self.columns)) and (
            not (found.keys or found.path)
            or any(cell is not ABSENT for row in self.rows() for cell in found.cells(row))
        ):
            return found
        if not (names := self.paths()):
            raise TicketproofError(f"{self.source}: holds no rows")
        guess = "".join(f" Did you mean {_named(c)}?" for c in get_close_matches(name, names, 1))
        raise TicketproofError(
            f"{self.source}: no column {compact(name)}.{guess} "
            f"The columns are {', '.join(map(_named, names[:_MAX_LISTED]))}"
        )

    def paths(self) -> list[str]:
        """The columns and, where those hold objects, the paths into them."""
        inner: dict[str, dict[str, None]] = {name: {} for name in self.columns}
        with suppress(TicketproofError):  # a broken row is not the matter here
            for row in islice(self.rows(), _MAX_LISTED):
                for name, cell in zip(self.columns, row.cells, strict=True):
                    if isinstance(cell, dict | list):
                        inner[name] |= dict.fromkeys(paths_in({name: cell}))
        return [p[:200] for name, found in inner.items() for p in found or [name.strip()[:80]] if p]

    def _is_header(self, cells: list[Any]) -> bool:
        """Exports that were joined end to end repeat their header."""
        if len(cells) < 2 or cells[1:] != self.columns[1:]:
            return False
        return as_text(cells[0]).strip('\ufeff"') == self.columns[0]


def _named(path: str) -> str:
    return f"'{path}'" if '"' in path or "`" in path else f'"{path}"'  # as a shell takes it
