"""Opening an export of any format."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ticketproof.exports.delimited import read_delimited
from ticketproof.exports.records import read_records
from ticketproof.exports.source import STANDARD_INPUT, TextSource
from ticketproof.exports.table import Table
from ticketproof.exports.workbook import SIGNATURES, read_workbook

_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")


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
