"""Finding a column by its name or by a JMESPath, and what its cells say."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jmespath
from jmespath.exceptions import JMESPathError

from ticketproof.markup import is_document
from ticketproof.modes.fitted.replies import joined
from ticketproof.strict import compact
from ticketproof.text import tidied

ABSENT: Any = object()  # a key that a JSON record does not have, as opposed to a null
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff")
FORMULA = re.compile(r"[\t\r]|[\s\0]*[=+\-@＝＋－＠]")  # to a spreadsheet
_LONGEST_NAME = 1000
_RENAMED = re.compile(r"(\w[\w -]*)=(?!=)(.+)")  # NAME=PATH
_DEPTH = 6  # of the paths that are listed


class Row(NamedTuple):
    line: int  # in a workbook the row, in a JSON array the record
    cells: list[Any]


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell
    is_nan = isinstance(cell, float) and math.isnan(cell)  # how pandas writes an empty cell
    return "" if cell is None or cell is ABSENT or is_nan else compact(cell)


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(map(str.strip, map(as_text, cells)))


def spread(cells: Iterable[Any]) -> list[Any]:
    """A list's items count as cells of their own, like those under a repeated header."""
    return [_shown(item) for cell in cells for item in (cell if isinstance(cell, list) else [cell])]


def ticket_text(cells: Iterable[Any]) -> str:
    """The text that a mode sees: the same for `init` and `classify`, and on every system."""
    typed = ({"type": "doc"} | cell if is_document(cell) else cell for cell in spread(cells))
    return joined(filter(None, (tidied(as_text(cell)) for cell in typed)))


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """What the spellings of one name share: no letter case, stray space or final period."""
    plain = tidy(unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)).casefold()
    return plain.removesuffix(".") or plain


def positions(name: str, columns: Sequence[str]) -> list[int]:
    """Where `name` is: as typed, else in any spelling, else as Jira writes a custom field."""
    if exact := [i for i, column in enumerate(columns) if column.strip() == name.strip()]:
        return exact
    folded = [fold(column[:_LONGEST_NAME]) for column in columns]
    for spelling in (fold(name), f"custom field ({fold(name)})"):
        if spelling in folded:
            return [i for i, column in enumerate(folded) if column == spelling]
    return []


@dataclass(frozen=True)
class Column:
    """The cells under one name. Jira repeats a header; a JSON cell may have keys inside."""

    name: str = field(compare=False)
    positions: list[int]
    keys: tuple[str, ...] = ()
    path: str = ""  # a JMESPath over the record, whose keys are `header`
    header: Sequence[str] = ()

    def cells(self, row: Row) -> list[Any]:
        found = [row.cells[position] for position in self.positions]
        if self.path:
            record = {k: v for k, v in zip(self.header, found, strict=True) if v is not ABSENT}
            with suppress(JMESPathError):  # as when a function meets a null
                if (value := jmespath.search(self.path, record)) not in (None, []):
                    return [_shown(value)]
            return [ABSENT]
        for key in self.keys:
            found = [cell.get(key, ABSENT) if isinstance(cell, dict) else ABSENT for cell in found]
        return list(map(_shown, found))

    def lies_in(self, other: "Column") -> bool:
        """Whether it is part of the object that `other` gives."""
        if other.path or not set(other.positions) & set(self.positions):
            return False
        keys = re.findall(r"[^.\[\]]+", self.path)[1:] if self.path else list(self.keys)
        return keys[: len(other.keys)] == list(other.keys)


def find_column(name: str, header: Sequence[str]) -> Column | None:
    """By its name; by dotted keys; by a JMESPath; or by any of those after `NEW_NAME=`."""
    if found := positions(name, header):
        return Column(name, found)
    if renamed := _RENAMED.fullmatch(name):
        return (column := find_column(renamed[2], header)) and replace(column, name=renamed[1])
    outer, *keys = name.split(".")
    if (found := positions(outer, header)) and not re.search(r'[\[*|("]', "".join(keys)):
        return Column(name, found, tuple(keys))
    used = [n for n, key in enumerate(header) if key and key in name]
    with suppress(JMESPathError):
        if used and jmespath.compile(name) and re.search(r'[\[*|("]', name):
            return Column(name, used, path=name, header=[header[n] for n in used])
    return None


def paths_in(value: Any, path: str = "", depth: int = _DEPTH) -> Iterator[str]:
    """The paths to what `value` holds, as `find_column` takes them."""
    if isinstance(value, dict) and depth and not is_document(value):
        for key, inner in value.items():
            step = key if key.isidentifier() and key.isascii() else compact(key)
            yield from paths_in(inner, f"{path}.{step}".lstrip("."), depth - 1)
    elif isinstance(value, list) and depth and any(isinstance(item, dict) for item in value):
        for item in (item for item in value[:100] if isinstance(item, dict)):
            if item.keys() == {"id", "value"}:  # as in Zendesk's custom fields
                yield f"{path}[?id==`{compact(item['id'])}`].value"
            else:
                yield from paths_in(item, f"{path}[]", depth - 1)
    elif value is not ABSENT:
        yield path


def _shown(cell: Any) -> Any:
    """What a person sees: not the apostrophe before a formula, nor ServiceNow's wrapping."""
    if isinstance(cell, str):
        return cell[1:] if cell.startswith("'") and FORMULA.match(cell, 1) else cell
    return cell["display_value"] if isinstance(cell, dict) and "display_value" in cell else cell
