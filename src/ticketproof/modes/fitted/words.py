"""The part of a ticket that is read: its words, and its numbers in digits or in words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache

from text_to_num import text2num

from ticketproof.suite.extent import LARGEST_NUMBER

MAX_CHARACTERS = 30_000
Span = tuple[int, int]
Mention = tuple[int, int, str]  # the first word, the last, and the value as a label

_LETTERS = r"[^\W\d_\u2e80-\ud7ff]+"  # scripts that have no spaces go by single characters
_WORD = re.compile(rf"\d+(?:[.,'’]\d+)*|{_LETTERS}(?:-{_LETTERS})*|\S")

_OTHER_LANGUAGES = ("fr", "es", "de", "it", "pt", "nl", "da")
_MAX_WORDS = 10
_NUMERAL = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<gap>[.,'’ \u00a0\u202f])\d{3}(?:(?P=gap)\d{3})*|\d+)"
    r"(?:[.,](?P<fraction>\d+))?(?: ?(?P<scale>[^\W\d]+))?"
)


def readable(text: str) -> str:
    """The start of `text`, without the lone surrogates that tokenizers refuse."""
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


def word_spans(text: str) -> list[Span]:
    """Where each word, numeral and sign starts and ends."""
    return [match.span() for match in _WORD.finditer(text)]


def number_language(texts: Sequence[str]) -> str:
    """Of texts that are not English, the language that explains the most number words."""
    words = {text[start:end].lower() for text in texts for start, end in word_spans(text)}
    return max(_OTHER_LANGUAGES, key=lambda tag: sum(bool(_spelled(w, tag)) for w in words))


def find_numbers(
    text: str, words: Sequence[Span], language: str
) -> Iterator[tuple[int, int, int | float]]:
    """Each number with its first and last word. "2 500" may be one number or two: all are given."""
    for first, (start, end) in enumerate(words):
        if _value(text[start:end], language) is None:
            continue
        negative = text[max(0, start - 2) : start].lstrip() in ("-", "−") and text[start - 1] != " "
        for last in range(first, min(first + _MAX_WORDS, len(words))):
            if (value := _value(text[start : words[last][1]], language)) is not None:
                yield first, last, value
                if negative:
                    yield first - 1, last, -value


@lru_cache(maxsize=1 << 16)
def _value(phrase: str, language: str) -> int | float | None:
    if not (match := _NUMERAL.fullmatch(phrase)):
        return _spelled(phrase.lower(), language)
    whole, fraction, scale = match.group("whole", "fraction", "scale")
    if not fraction and whole.count("." if language == "en" else ",") == 1:
        whole, fraction = whole.split(match["gap"])  # in English, 1.250 is not 1,250
    factor = 1000 if scale in ("k", "K") else _spelled(scale.lower(), language) if scale else 1
    if not factor or (scale and factor < 100):
        return None
    number = Decimal(re.sub(r"\D", "", whole) + "." + (fraction or "0")) * factor
    if number > LARGEST_NUMBER:
        return None
    return int(number) if number == int(number) else float(number)


def _spelled(phrase: str, language: str) -> int | None:
    for tag in dict.fromkeys((language, "en")):
        with suppress(ValueError):
            return int(text2num(phrase, tag))
    return None
