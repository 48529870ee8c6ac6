"""A column of dates, in the spellings that help desks and spreadsheets use."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import lru_cache
from typing import TypeVar

from ticketproof.strict import compact

ORDERS = ("dmy", "mdy")
_LANGUAGES = ["en", "fr", "de", "es", "it", "pt", "nl", "pl", "sv", "da"]
_CLOCK = re.compile(r"(.+?)(?:[T ,]+(?:at )?(\d{1,2}:\d\d.*))?")
_NUMERIC = re.compile(r"(\d{1,4})([-/.]) ?(\d{1,2})\2 ?(\d{1,4})\.?")
_SPELLED = re.compile(r"(?=.*[^\W\d]{3})\D{0,22}\d{1,4}\D{1,16}\d{1,4}")
_LONGEST = 60
T = TypeVar("T")


class Ambiguous(ValueError):
    """A cell that its whole column leaves open to two readings."""

    def __init__(self, text: str, readings: Iterable[object], advice: str) -> None:
        super().__init__(f"{compact(text)} may be {' or '.join(map(str, readings))}; {advice}")
        self.text = text


def read_column(
    texts: Iterable[str], parse: Callable[[str, str], T | None], ways: Iterable[str], advice: str
) -> dict[str, T]:
    """Those of `texts` that can be parsed, in the way that explains the most of them."""
    listed = list(texts)
    readings = [
        {text: value for text in listed if (value := parse(text, way)) is not None} for way in ways
    ]
    best = max(readings, key=len)
    for other in (other for other in readings if len(other) == len(best)):
        if text := next((text for text in best if other.get(text, best[text]) != best[text]), None):
            raise Ambiguous(text, (best[text], other[text]), advice)
    return best


def read_dates(texts: Iterable[str], order: str | None) -> dict[str, datetime]:
    advice = "give --date-order dmy or --date-order mdy"
    return read_column(texts, parse_date, [order] if order else ORDERS, advice)


def parse_date(text: str, order: str) -> datetime | None:
    """In UTC, if it names a zone. `order` is that of 03/04/2026."""
    if len(text) > _LONGEST or not (parts := _CLOCK.fullmatch(" ".join(text.split()))):
        return None
    if not (day := _day(parts[1], order)) or (clock := _clock(parts[2])) is None:
        return None
    moment = datetime.combine(day, clock)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


@lru_cache(maxsize=1 << 14)
def _day(text: str, order: str) -> date | None:
    if found := _NUMERIC.fullmatch(text):
        first, _, second, third = found.groups()
        day, month = (first, second) if order == "dmy" else (second, first)
        year, month, day = (first, second, third) if first[2:] else (third, month, day)
        with suppress(ValueError):
            if 1900 < (full := int(year) + 2000 * (len(year) == 2)) < 2200:
                return date(full, int(month), int(day))
    elif _SPELLED.fullmatch(text):
        import dateparser

        rules = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
        rules |= {"DATE_ORDER": "YMD" if text[:4].isdigit() else "DMY"}
        parsed: datetime | None = dateparser.parse(text, languages=_LANGUAGES, settings=rules)
        return parsed and parsed.date()
    return None


@lru_cache(maxsize=1 << 14)
def _clock(text: str | None) -> time | None:
    with suppress(ValueError):
        return time.fromisoformat(text or "00:00")
    from dateutil.parser import parse

    with suppress(ValueError, OverflowError):  # a zone's name is the same all through an export
        return parse(text or "", tzinfos=lambda _, offset: offset).timetz()
    return None
