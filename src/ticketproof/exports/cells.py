"""What a cell says, whichever format it came in."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

from ticketproof.strict import compact

ABSENT: Any = object()  # a key that a JSON record does not have, as opposed to a null
_PLAIN_PUNCTUATION = str.maketrans("‘’“”–—−", "''\"\"---", "\u200b\ufeff")
_LINE_END = re.compile(r"\r+\n?")


class Row(NamedTuple):
    line: int  # in a workbook the row, in a JSON array the record
    cells: list[Any]


def as_text(cell: Any) -> str:
    if cell is None or cell is ABSENT:
        return ""
    return cell if isinstance(cell, str) else compact(cell)


def is_blank(cells: Iterable[Any]) -> bool:
    return not any(map(str.strip, map(as_text, cells)))


def ticket_text(cells: Iterable[Any]) -> str:
    """The text that a mode sees: the same for `init` and `classify`, and on every system."""
    text = "\n\n".join(filter(None, (as_text(cell).strip() for cell in cells)))
    text = unicodedata.normalize("NFC", text).replace("\xa0", " ")
    return _LINE_END.sub("\n", text) if "\r" in text else text


def tidy(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def fold(text: str) -> str:
    """What the spellings of one name share: no letter case, stray space or final period."""
    plain = tidy(unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)).casefold()
    return plain.removesuffix(".") or plain
