"""Reading an export: CSV, TSV, JSON, JSON Lines or a workbook."""

import codecs
import csv
import io
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import chain, islice, takewhile, tee
from pathlib import Path
from typing import IO, Any

import chardet

from ticketproof import strict
from ticketproof.data.columns import ABSENT, Row, find_column
from ticketproof.data.table import HEADER_WITHIN, Table, find_header
from ticketproof.data.workbook import SIGNATURES, read_workbook
from ticketproof.errors import TicketproofError
from ticketproof.files import MAX_FILE_BYTES, decode_at, decode_lines
from ticketproof.suite.tickets import MAX_TEXT_CHARACTERS

STANDARD_INPUT = Path("-")
_SAMPLE_BYTES = 200_000

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_SEPARATOR = "\x1f"  # in a table of one column, a comma is only a comma

MAX_KEYS = 16_384  # as many as Excel has columns
_Records = Iterable[tuple[int, dict[str, Any]]]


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
        guessed = not (encoding or self.encoding.startswith("utf"))
        self.form = self.encoding + " by a guess that --encoding overrides" * guessed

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
            advice = "save the file as UTF-8, or name its encoding with --encoding"
            raise TicketproofError(f"{place}: not {self.encoding}; {advice}") from None
        finally:
            if not self._stream.closed:
                text.detach()  # or it would close the stream

    def _guess(self) -> str:
        """From around the first line that tells. A pasted mail's "charset" is not the file's."""
        self._stream.seek(0)
        plain = takewhile(lambda line: line.isascii() and 0 not in line, self._stream)
        if (start := sum(map(len, plain))) == self.size:
            return "utf-8"
        self._stream.seek(max(0, start - _SAMPLE_BYTES // 10))
        sample = self._stream.read(_SAMPLE_BYTES).replace(b"charset", b"")
        found = chardet.detect(sample, prefer_superset=True, compat_names=False)
        return found["encoding"] or "utf-8"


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
        lines = islice(enumerate(source.lines(), 1), max(line - 1, 0), None)
        delimiter = separator if len(columns) > 1 else _NO_SEPARATOR
        return islice(_records(source.name, lines, delimiter, spaced, len(columns)), 1, None)

    form = f"{source.form}, {_SEPARATORS[separator]}"
    return Table(source.name, form, columns, read, separator, source.encoding != "utf-8")


def _records(
    name: str, lines: Iterator[tuple[int, str]], delimiter: str, spaced: bool, width: int
) -> Iterator[Row]:
    """Files with tabs or bars often quote nothing. There, a `"` does not join whole rows."""

    def is_whole(line: str) -> bool:
        return delimiter in "\t|" and line.count(delimiter) == width - 1

    reader = partial(csv.reader, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    [lines] = tee(lines, 1)
    for start, line in lines:
        rest: Iterator[str] = (text for _, text in lines)
        if whole := is_whole(line):
            ahead = (text for _, text in copy(lines) if text.strip())
            rest = iter(()) if is_whole(next(ahead, line)) else rest
        try:
            cells = next(records := reader(chain([line], rest)))
        except csv.Error as error:
            if not whole or records.line_num > 1 or "limit" in str(error):
                raise TicketproofError(f"{name}:{start}: {_explain(error)}") from None
            cells = line.rstrip("\r\n").split(delimiter)
        yield Row(start, cells)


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
        form, records = (
            "JSON Lines",
            lambda: decode_lines(source.lines(), source.name, strict.decode_export),
        )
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
    value = decode_at("".join(source.lines()), source.name, decode=strict.decode_export)
    if isinstance(value, dict):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        value = max([*lists, [value]], key=lambda records: _rate(records, wanted))
    for number, record in enumerate(value, 1):
        if not isinstance(record, dict):
            raise TicketproofError(f"{source.name}: item {number} of the array is not an object")
    return list(value)


def _rate(records: list[dict[str, Any]], wanted: Sequence[str]) -> tuple[int, int]:
    keys = list(records[0])
    return sum(bool(find_column(name, keys)) for name in wanted), len(records)
