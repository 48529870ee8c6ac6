"""Excel workbooks."""

from collections.abc import Sequence
from typing import IO, Any

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from ticketproof.errors import TicketproofError
from ticketproof.exports.cells import Row, as_text
from ticketproof.exports.header import HEADER_WITHIN, find_header
from ticketproof.exports.table import Table
from ticketproof.strict import compact

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .xls


def read_workbook(
    source: str, stream: IO[bytes], wanted: Sequence[str], sheet: str | None
) -> Table:
    """The sheet of that name, or else the one that has the wanted columns."""
    try:
        book = CalamineWorkbook.from_filelike(stream)
        names = [s.name for s in book.sheets_metadata if s.typ == SheetTypeEnum.WorkSheet]
        sheets = {name: _rows(book, name) for name in names if sheet in (None, name)}
    except CalamineError as error:
        raise TicketproofError(f"{source}: not a workbook that can be read: {error}") from None
    if not sheets:
        raise TicketproofError(f"{source}: no sheet {sheet!r}; the sheets are {compact(names)}")
    headers = {name: find_header(rows[:HEADER_WITHIN], wanted) for name, rows in sheets.items()}
    fitting = [name for name, ((found, _), _) in headers.items() if found == len(wanted)]
    if len(fitting) > 1:
        raise TicketproofError(
            f"{source}: the sheets {compact(fitting)} all have these columns; choose with --sheet"
        )
    name = max(headers, key=lambda name: headers[name][0])
    line, header = headers[name][1]
    columns, rows = [as_text(cell) for cell in header], sheets[name][line:]
    return Table(source, f"sheet {compact(name)}", columns, lambda: rows, from_spreadsheet=True)


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=True)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    rows = [Row(line, list(map(_plain, cells))) for line, cells in enumerate(grid, 1)]
    # A label merged down over several tickets is stored in the first of them alone.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        for row in rows[top + 1 : bottom + 1]:
            row.cells[left : left + 1] = rows[top].cells[left : left + 1]
    return rows


def _plain(cell: Any) -> Any:
    """The cell as JSON data. A workbook stores 12 as 12.0."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, str | int) else str(cell)
