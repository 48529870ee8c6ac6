"""Dates in a ticket, in the usual spellings."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from functools import lru_cache

_NUMERIC = re.compile(r"(?<![\d./-])(\d{1,4})([-/.])(\d{1,2})\2(\d{1,4})(?![-/.]?\d)")
_DAY, _MONTH = r"(?P<day>\d{1,2})(?:st|nd|rd|th|er|º|\.)?", r"(?P<month>[^\W\d_]{3,10})\.?"
_YEAR = r"(?:(?:,? (?:de |of )?|[-/,](?=\d\d\b)|[-/,])(?P<year>(?:19|20)\d\d|(?<=[-/])\d\d))?\b"
_SPELLED = [
    re.compile(rf"\b{_DAY}(?: of | de |[ /-]){_MONTH}{_YEAR}"),
    re.compile(rf"\b{_MONTH}[ /-](?:the )?{_DAY}{_YEAR}"),
]
_RELATIVE = re.compile(
    r"\b(?:yesterday|today|tonight|tomorrow|ago|(?:last|next|this) (?:week|month|year|night))\b"
    r"|\b(?:hier|aujourd.hui|demain|il y a \w+ (?:jour|semaine|mois)\w*|gestern|heute|ayer|hoy)\b"
    r"|(?<![\d./-])\d{1,2}/\d{1,2}(?![\d/])|\bthe \d{1,2}(?:st|nd|rd|th)\b(?! of\b| [A-Z])"
    r"|\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b(?!,? (?:the )?(?:\d|\w+\.? \d))",
    re.IGNORECASE,
)


def find_dates(text: str, language: str) -> Iterator[tuple[int, int, date | None]]:
    """Each date's start and end. `03/04/2026` comes twice, and one with no year as None."""
    for found in _NUMERIC.finditer(text):
        first, _, second, third = found.groups()
        orders = [(third, second, first), (third, first, second)] * (len(third) in (2, 4))
        readings = {_date(*order) for order in ([(first, second, third)] if first[2:] else orders)}
        yield from ((*found.span(), day) for day in sorted(filter(None, readings)))
    taken = set[int]()
    for found in (found for pattern in _SPELLED for found in pattern.finditer(text)):
        month = _month(found["month"].lower(), language)
        if month and found.start("month") not in taken:
            day = _date(found["year"], month, found["day"]) if found["year"] else None
            taken |= {found.start("month")} if day else set()
            yield *found.span(), day


def has_unsure_date(text: str, language: str) -> bool:
    """One that is relative, has no year, or can be read in two ways."""
    found = list(find_dates(text, language))
    spans = [(start, end) for start, end, day in found if day]
    yearless = any(not any(a < end and start < b for a, b in spans) for start, end, _ in found)
    return yearless or len(set(spans)) < len(spans) or bool(_RELATIVE.search(text))


def _date(year: str, month: str | int, day: str) -> date | None:
    with suppress(ValueError):
        return date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
    return None


@lru_cache(maxsize=1 << 14)
def _month(word: str, language: str) -> int | None:
    import dateparser

    rules = {"STRICT_PARSING": True, "PARSERS": ["absolute-time"]}
    parsed = dateparser.parse(
        f"15 {word} 2001", languages=list({language: 0, "en": 0}), settings=rules
    )
    return parsed.month if parsed and (parsed.day, parsed.year) == (15, 2001) else None
