"""CSV and TSV."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from ticketproof.errors import TicketproofError
from ticketproof.exports.cells import Row
from ticketproof.exports.header import HEADER_WITHIN, find_header
from ticketproof.exports.source import TextSource
from ticketproof.exports.table import Table
from ticketproof.suite.tickets import MAX_TEXT_CHARACTERS

_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_SEPARATOR = "\x1f"  # in a table of one column, a comma is only a comma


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
