"""Reading a workbook's cells as a person sees them."""

import re
import warnings
from collections.abc import Sequence
from contextlib import closing, suppress
from html import unescape
from typing import IO, Any
from zipfile import BadZipFile, ZipFile

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from ticketproof.data.columns import Row, as_text
from ticketproof.data.table import HEADER_WITHIN, Table, find_header
from ticketproof.errors import TicketproofError
from ticketproof.strict import compact

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .xls
_PART = re.compile(r'"([^"]*)"|\\(.)|(.)')  # of a number format: a literal, or a symbol
_MASK = re.compile(r'(?=.*00)(?:"[^"]*"|\\.|[0 ()+/-])+')  # 00000, 000-000 or "INV-"0000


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
    if _has_masks(stream):
        _apply_masks(stream, name, sheets[name])
    # A label merged down over several tickets is stored in the first of them alone.
    for (top, left), (bottom, _) in book.get_sheet_by_name(
        name, load_merged_cells=True
    ).merged_cell_ranges:
        for row in sheets[name][top + 1 : bottom + 1]:
            row.cells[left : left + 1] = sheets[name][top].cells[left : left + 1]
    line, header = headers[name][1]
    columns, rows = [as_text(cell) for cell in header], sheets[name][line:]
    return Table(source, f"sheet {compact(name)}", columns, lambda: rows, from_spreadsheet=True)


def _rows(book: CalamineWorkbook, name: str) -> list[Row]:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [Row(line, list(map(_plain, cells))) for line, cells in enumerate(grid, 1)]


def _plain(cell: Any) -> Any:
    """The cell as JSON data. A workbook stores 12 as 12.0."""
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else cell
    return cell if isinstance(cell, str | int) else str(cell)


def _has_masks(stream: IO[bytes]) -> bool:
    """Only the slow openpyxl tells a cell's format, so it is asked only if there is such a one."""
    with suppress(BadZipFile, KeyError), ZipFile(stream) as archive:
        styles = archive.read("xl/styles.xml").decode(errors="replace")
        return any(_MASK.fullmatch(unescape(c)) for c in re.findall('formatCode="(.*?)"', styles))
    return False


def _apply_masks(stream: IO[bytes], name: str, rows: list[Row]) -> None:
    from openpyxl import load_workbook

    with (
        warnings.catch_warnings(action="ignore"),  # of the features that it would not save
        closing(load_workbook(stream, read_only=True, data_only=True)) as book,
    ):
        book[name].reset_dimensions()
        for row, styled in zip(rows, book[name].iter_rows(), strict=False):
            for place, (value, cell) in enumerate(zip(row.cells, styled, strict=False)):
                if type(value) is int and value >= 0 and _MASK.fullmatch(cell.number_format or ""):
                    row.cells[place] = _shown(value, cell.number_format)


def _shown(number: int, mask: str) -> str:
    parts = _PART.findall(mask)
    places = [n for n, part in enumerate(parts) if part[2] == "0"]
    shown, digits = ["".join(part) for part in parts], str(number).zfill(len(places))
    spare = len(digits) - len(places)  # they go before the first
    for count, place in enumerate(places):
        shown[place] = digits[spare + count if count else 0 : spare + count + 1]
    return "".join(shown) if places else digits
