"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from decimal import Decimal

from ticketproof.exports.cells import fold
from ticketproof.strict import compact

DECIMAL_MARKS = (".", ",")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹] ?|(?<=\d) ?[$€£¥₹]$")
_ACCOUNTING = re.compile(r"^\((.+)\)$|^(.+)-$")  # (5) and 5- are -5
# No leading zero: 007 is a code, and 0.125 has no thousands.
_NUMBER = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d*|0|(?=[{1}]))(?:[{1}]\d+)?"
_PATTERNS = {
    mark: re.compile(_NUMBER.format(other, mark) + r"(?<=\d)(?:e[+-]\d{1,3})?", re.ASCII)
    for mark, other in (".,", ",.")
}


class AmbiguousNumber(ValueError):
    def __init__(self, text: str) -> None:
        readings = " or ".join(str(parse_number(text, mark)) for mark in DECIMAL_MARKS)
        super().__init__(f"{compact(text)} may be {readings}; give --decimal . or --decimal ,")
        self.text = text


def parse_number(text: str, mark: str) -> int | float | None:
    """The number that `text` spells with this decimal mark. A whole one is an integer."""
    plain = _CURRENCY.sub(r"\1", _ACCOUNTING.sub(r"-\1\2", fold(text)))
    if len(plain) > 100 or not _PATTERNS[mark].fullmatch(plain):
        return None
    number = Decimal(re.sub(rf"[^\de+{mark}-]", "", plain).replace(mark, "."))
    if not math.isfinite(number):
        return None
    return int(number) if number == int(number) else float(number)


def read_numbers(spellings: Iterable[str], mark: str | None) -> dict[str, int | float]:
    """Those of a column's spellings that are numbers, under the mark that explains the most."""
    texts = list(spellings)
    readings = [
        {text: n for text in texts if (n := parse_number(text, each)) is not None}
        for each in ([mark] if mark else DECIMAL_MARKS)
    ]
    best = max(readings, key=len)
    for other in readings:
        differing = [text for text in best if other.get(text, best[text]) != best[text]]
        if differing and len(other) == len(best):
            raise AmbiguousNumber(differing[0])
    return best
