"""Reading an export: CSV, TSV, JSON, JSON Lines or a workbook."""

import codecs
import csv
import io
import math
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum

from ticketproof.data.table import (
    ABSENT,
    HEADER_WITHIN,
    Row,
    Table,
    as_text,
    find_header,
    positions,
)
from ticketproof.errors import TicketproofError
from ticketproof.files import MAX_FILE_BYTES, decode_at, decode_lines
from ticketproof.strict import compact
from ticketproof.suite.tickets import MAX_TEXT_CHARACTERS

STANDARD_INPUT = Path("-")
_SAMPLE_BYTES = 4 << 20
_UNICODE = ["utf_8", "utf_32", "utf_16"]
# Only the first is ever read unasked. The others are there to show that a file is not in it.
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1254"]
_MAX_CHAOS = 0.5  # Western text stays under 0.2; another script read as Western is over 1
_ADVICE = (
    "save it as UTF-8, or name its encoding with --encoding, such as cp1252 (Western), "
    "cp1250 (Central European), cp1251 (Cyrillic) or cp1254 (Turkish)"
)

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_SEPARATOR = "\x1f"  # in a table of one column, a comma is only a comma

MAX_KEYS = 16_384  # as many as Excel has columns
_Records = Iterable[tuple[int, dict[str, Any]]]

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx and .xls


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A pipe is first copied to a nameless file, which keeps memory flat."""
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
        except OSError as error:
            raise TicketproofError(f"{path}: {error.strerror}") from None
        if path == STANDARD_INPUT or not stream.seekable():
            piped, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(piped, stream)
            stream.seek(0)
        yield stream


class TextSource:
    def __init__(self, name: str, stream: IO[bytes], encoding: str | None) -> None:
        self.name = name
        self.size = stream.seek(0, io.SEEK_END)
        self._stream = stream
        try:
            self.encoding = codecs.lookup(encoding or self._guess()).name
            "".encode(self.encoding)
        except LookupError:
            raise TicketproofError(f"unknown encoding {encoding!r}") from None
        doubtful = not encoding and self.encoding in _CODE_PAGES
        self.form = self.encoding + " by a guess that --encoding overrides" * doubtful

    def lines(self) -> Iterator[str]:
        """Every line from the top, with its line end. One reading at a time."""
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, self.encoding, newline="")
        count = 0
        try:
            for count, line in enumerate(text, 1):
                yield line.removeprefix("\ufeff") if count == 1 else line
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            place = f"{self.name}:{count + before.count(10) + 1}"
            raise TicketproofError(f"{place}: not {self.encoding}; {_ADVICE}") from None
        finally:
            if not self._stream.closed:
                text.detach()  # or it would close the stream

    def _guess(self) -> str:
        self._stream.seek(0)
        sample = b"".join(self._stream.readlines(_SAMPLE_BYTES))
        if sample.startswith(codecs.BOM_UTF16_LE):
            sample += self._stream.read(len(sample) % 2)  # the other half of the line end
        # Not preemptive: a "charset=" inside a pasted e-mail says nothing about this file.
        matches = from_bytes(
            sample,
            cp_isolation=_UNICODE + _CODE_PAGES,
            threshold=math.inf,
            preemptive_behaviour=False,
        )
        readings = {name: match for match in matches for name in match.could_be_from_charset}
        for name in _UNICODE:  # whatever its score, which prefers "Â£5" to "£5"
            if name in readings:
                return "utf-8-sig" if name == "utf_8" and readings[name].bom else name
        western = readings.get("cp1252")
        if not western or western.chaos > _MAX_CHAOS or any(other < western for other in matches):
            raise TicketproofError(f"{self.name}: seems neither Unicode nor Western; {_ADVICE}")
        return "cp1252"


@dataclass(frozen=True)
class Export:
    path: Path  # or "-" for standard input
    encoding: str | None = None
    sheet: str | None = None

    def table(self, stream: IO[bytes], wanted: Sequence[str]) -> Table:
        """Read `stream`, its bytes. The `wanted` column names tell the header from a title."""
        name = "standard input" if self.path == STANDARD_INPUT else str(self.path)
        signature = stream.read(4)
        stream.seek(0)
        if signature in SIGNATURES:
            return read_workbook(name, stream, wanted, self.sheet)
        source = TextSource(name, stream, self.encoding)
        if self._is_json(source):
            return read_records(source, wanted)
        return read_delimited(source, wanted)

    def _is_json(self, source: TextSource) -> bool:
        if (suffix := self.path.suffix.lower()) in _JSON_SUFFIXES + _TABLE_SUFFIXES:
            return suffix in _JSON_SUFFIXES
        return next(filter(None, map(str.strip, source.lines())), "").startswith(("{", "["))


def read_delimited(source: TextSource, wanted: Sequence[str]) -> Table:
    """The separator is the one under which a row near the top names the wanted columns."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_TEXT_CHARACTERS))
    top = list(islice(source.lines(), HEADER_WITHIN))
    headers = {mark: find_header(_glance(top, mark), wanted) for mark in _SEPARATORS}
    separator = max(headers, key=lambda mark: (headers[mark][0][0], len(headers[mark][1].cells)))
    line, columns = headers[separator][1]
    spaced = bool(columns) and top[line - 1].count(f"{separator} ") >= len(columns) - 1 > 0

    def read() -> Iterator[Row]:
        lines = islice(source.lines(), max(line - 1, 0), None)
        delimiter = separator if len(columns) > 1 else _NO_SEPARATOR
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=spaced, strict=True)
        start = line
        try:
            for cells in reader:
                if start > line:
                    yield Row(start, cells)
                start = line + reader.line_num
        except csv.Error as error:
            raise TicketproofError(f"{source.name}:{start}: {_explain(error)}") from None

    form = f"{source.form}, {_SEPARATORS[separator]}"
    return Table(source.name, form, columns, read, separator, source.encoding != "utf-8")


def _glance(lines: Iterable[str], separator: str) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 1
    with suppress(csv.Error):  # reading in earnest reports it, with its line
        for cells in reader:
            yield Row(start, cells)
            start = reader.line_num + 1


def _explain(error: csv.Error) -> str:
    if "limit" in str(error):
        return f"a cell is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters"
    return 'a quote is not closed where its cell ends; inside a quoted cell, write " as ""'


def read_records(source: TextSource, wanted: Sequence[str]) -> Table:
    """JSON Lines are streamed. One JSON document, such as an array, is read whole."""
    records: Callable[[], _Records]
    if _is_one_document(source):
        form, records = "JSON", partial(enumerate, _listed(source, wanted), 1)
    else:
        form, records = "JSON Lines", lambda: decode_lines(source.lines(), source.name)
    keys: dict[str, None] = {}
    for line, record in records():
        keys |= dict.fromkeys(record)
        if len(keys) > MAX_KEYS:
            raise TicketproofError(f"{source.name}:{line}: more than {MAX_KEYS:,} different keys")

    def read() -> Iterator[Row]:
        for line, record in records():
            yield Row(line, [record.get(key, ABSENT) for key in keys])

    return Table(source.name, f"{source.form}, {form}", list(keys), read)


def _is_one_document(source: TextSource) -> bool:
    lines = filter(None, map(str.strip, source.lines()))
    first, second = next(lines, ""), next(lines, "")
    if first.startswith("{") and second:
        return first.count("{") > first.count("}") and not first.endswith("}")
    return first.startswith(("[", "{"))


def _listed(source: TextSource, wanted: Sequence[str]) -> list[dict[str, Any]]:
    """The objects of an array, which may be wrapped as in `{"tickets": [...]}`; or one object."""
    if source.size > MAX_FILE_BYTES:
        raise TicketproofError(f"{source.name}: JSON is limited to 1 GiB; JSON Lines are not")
    value = decode_at("".join(source.lines()), source.name)
    if isinstance(value, dict):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        value = max([*lists, [value]], key=lambda records: _rate(records, wanted))
    for number, record in enumerate(value, 1):
        if not isinstance(record, dict):
            raise TicketproofError(f"{source.name}: item {number} of the array is not an object")
    return list(value)


def _rate(records: list[dict[str, Any]], wanted: Sequence[str]) -> tuple[int, int]:
    keys = list(records[0])
    return sum(bool(positions(name.partition(".")[0], keys)) for name in wanted), len(records)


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
