"""Finding columns by name, and the header among titles and notes."""

from collections.abc import Iterable, Sequence

from ticketproof.exports.cells import Row, as_text, fold

HEADER_WITHIN = 50  # rows from the top
_LONGEST_NAME = 1000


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
