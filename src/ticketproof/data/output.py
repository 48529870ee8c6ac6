"""The input's rows with their predictions, as CSV or JSON Lines."""

import csv
import io
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

from ticketproof.answer import Prediction
from ticketproof.data.columns import ABSENT, FORMULA, as_text, fold
from ticketproof.data.table import Table
from ticketproof.strict import compact

_ADDED = ("confidence", "needs_review", "error")
# A signed amount, a telephone number or a lone dash: nothing that a spreadsheet could act on.
_NUMBER = re.compile(
    r"\s*(?:[+-] ?[$€£¥₹]? ?[\d.,'’ \xa0\u202f]*(?:[eE][+-]?\d+)?[%$€£¥₹]?|\+\d[\d ()./-]{6,})\s*"
)


class Output(ABC):
    def __init__(self, table: Table, fields: Iterable[str]) -> None:
        self.table = table
        self.fields = list(fields)
        self.added = _free_names([*self.fields, *_ADDED], table.columns)

    @property
    def renamed(self) -> list[str]:
        return [name for name in self.added if name not in (*self.fields, *_ADDED)]

    def header(self) -> str:
        return ""

    def line(self, cells: Sequence[Any], prediction: Prediction) -> str:
        found = prediction.fields
        values = [None if found is None else found.get(name, ABSENT) for name in self.fields]
        confidence = None if prediction.confidence is None else round(prediction.confidence, 4)
        return self._join([*cells, *values, confidence, prediction.needs_review, prediction.error])

    @abstractmethod
    def _join(self, cells: list[Any]) -> str: ...


class Csv(Output):
    def header(self) -> str:
        # Without the mark, Excel takes UTF-8 for its own code page.
        mark = "\ufeff" if self.table.from_spreadsheet else ""
        return mark + self._join([*self.table.columns, *self.added])

    def _join(self, cells: list[Any]) -> str:
        line = io.StringIO()
        # Semicolons come from a spreadsheet that expects them back. Everything is quoted, or
        # one that splits on another separator would find a formula in the middle of a cell.
        separator = ";" if self.table.separator == ";" else ","
        csv.writer(line, delimiter=separator, quoting=csv.QUOTE_ALL).writerow(map(_inert, cells))
        return line.getvalue()


class JsonLines(Output):
    def __init__(self, table: Table, fields: Iterable[str]) -> None:
        super().__init__(table, fields)
        self.keys = _distinct([*table.columns, *self.added])

    def _join(self, cells: list[Any]) -> str:
        pairs = zip(self.keys, cells, strict=True)
        line = compact({key: cell for key, cell in pairs if cell is not ABSENT})
        # Readers that split on every Unicode line end must still find one record a line.
        return re.sub("[\x85\u2028\u2029]", lambda end: f"\\u{ord(end[0]):04x}", line) + "\n"


OUTPUTS: dict[str, type[Output]] = {".csv": Csv, ".jsonl": JsonLines}


def _inert(cell: Any) -> str:
    """An apostrophe makes a spreadsheet show the cell, where it would have computed it."""
    text = as_text(cell)
    return f"'{text}" if FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def _free_names(wanted: Sequence[str], existing: Sequence[str]) -> list[str]:
    taken, names = set(map(fold, existing)), []
    for name in wanted:
        while fold(name) in taken:
            name = f"predicted_{name}"
        taken.add(fold(name))
        names.append(name)
    return names


def _distinct(names: Sequence[str]) -> list[str]:
    """An object cannot repeat a key, so a second `Comment` becomes `Comment_2`."""
    keys: dict[str, None] = {}
    reserved = set(names)
    for name in names:
        key, number = name, 1
        while key in keys or (number > 1 and key in reserved):
            number += 1
            key = f"{name}_{number}"
        keys[key] = None
    return list(keys)
