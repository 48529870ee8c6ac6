"""The part of a ticket that is read: its words, and its numbers in digits or in words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import pairwise

from text_to_num import text2num

from ticketproof.suite.extent import LARGEST_NUMBER

MAX_CHARACTERS = 30_000
Span = tuple[int, int]
Mention = tuple[int, int, str]  # the first word, the last, and the value as a label

_LETTERS = r"[^\W\d_\u2e80-\ud7ff]+"  # scripts that have no spaces go by single characters
_WORD = re.compile(rf"\d+(?:[.,'’]\d+)*|{_LETTERS}(?:-{_LETTERS})*|\S")

_TOKEN = re.compile(r"\w+(?:[-./@+]\w+)*")

_OTHER_LANGUAGES = ("fr", "es", "de", "it", "pt", "nl", "da")
_MAX_WORDS = 10
_NUMERAL = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<gap>[.,'’ \u00a0\u202f])\d{3}(?:(?P=gap)\d{3})*"
    r"|[1-9]\d?(?:,\d\d)+,\d{3}|\d+|(?=\.\d))"  # also the Indian 2,25,000, and .89
    r"(?:[.,](?P<fraction>\d+))?(?: ?(?P<scale>[^\W\d]+))?"
)
_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "mn": 10**6, "Mio": 10**6, "bn": 10**9}
_SCALES |= {"lakh": 10**5, "lakhs": 10**5, "crore": 10**7}

# Neighbours that change what a number means, and that are not read.
_MONEY = r"(?:euros?|dollars?|pounds?|bucks|quid|francs?|rs|usd|eur|gbp|chf|cad|aud|inr)\b"
_SMALL = r"(?:\d\d?|ten|(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b"
_UNREAD_AFTER = re.compile(
    rf"(?!{_MONEY}|(?:st|nd|rd|th|x)\b)[^\W\d\u2e80-\ud7ff]"
    r"|[-–/:€$£]\d| ?[¢¼-¾]| \d{3}\b| \d/\d"
    r"|[ -](?:cents?|centimes?|centavos?|pence|p|m|mil|grand|dozens?|point|virgule)\b"
    r"| (?:and a|et) (?:half|quarter|demie?)\b"
    rf"|(?: ?{_MONEY})?,? (?:(?:and|et|und) )?\S+ (?:cents?|pence|centimes?)\b"
    rf"| ?(?:{_MONEY}|€) {_SMALL}(?! (?:days?|weeks?|months?|years?|times|hours?|minutes?))",
    re.IGNORECASE,
)
_UNREAD_BEFORE = re.compile(
    rf"(?:\d[-–/:€$£]|\b(?!{_MONEY[:-2]}\.?$)[a-z]+[.,]?"
    rf"|\b(?:half an?|point|virgule|minus) |\d ?{_MONEY} )$",
    re.IGNORECASE,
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
    """Each whole number with its first and last word. "2 500" may be two, so those come too."""
    reach = -1  # the last word of the numbers so far
    for first, (start, end) in enumerate(words):
        if _value(text[start:end], language) is None:
            continue
        if re.fullmatch(r"[^\w.]?\.\d+", text[max(0, start - 2) : end]):
            first, start = first - 1, start - 1
        lasts = range(first, min(first + _MAX_WORDS, len(words)))
        values = {last: _value(text[start : words[last][1]], language) for last in lasts}
        read = {last: value for last, value in values.items() if value is not None}
        is_group = bool(re.fullmatch(r"\d [1-9]\d\d", text[max(0, start - 2) : end]))
        if not read or (first <= reach and not is_group):
            continue
        reach = max(reach, *read)
        splits = (last for last in read if re.match(r" [1-9]\d\d\b", text[words[last][1] :][:5]))
        negative = text[max(0, start - 2) : start].lstrip() in ("-", "−") and text[start - 1] != " "
        for last in sorted({*splits, max(read)}):
            yield first, last, read[last]
            if negative:
                yield first - 1, last, -read[last]


def is_partly_read(text: str, start: int, end: int) -> bool:
    """Whether the number there has a neighbour that may belong to it, as in "75 cents"."""
    before, numeral = text[max(0, start - 16) : start], text[start:end]
    if re.search(r"\d $", before) and re.match(r"\d{3}\b", numeral):
        return True
    return bool(_UNREAD_AFTER.match(text, end) or _UNREAD_BEFORE.search(before))


def token_bounds(text: str, words: Sequence[Span]) -> list[Span]:
    """The first and last word of each run that belongs together, such as CK-1234-AB."""
    joined = {n for run in _TOKEN.finditer(text) for n in range(run.start() + 1, run.end())}
    firsts = [index for index, (start, _) in enumerate(words) if start not in joined]
    return [(first, after - 1) for first, after in pairwise([*firsts, len(words)])]


@lru_cache(maxsize=1 << 16)
def _value(phrase: str, language: str) -> int | float | None:
    if not (match := _NUMERAL.fullmatch(phrase)):
        return _spelled(phrase.lower(), language)
    whole, fraction, scale = match.group("whole", "fraction", "scale")
    if not fraction and match["gap"] and whole.count("." if language == "en" else ",") == 1:
        whole, fraction = whole.split(match["gap"])  # in English, 1.250 is not 1,250
    factor = _SCALES.get(scale) or _spelled(scale.lower(), language) if scale else 1
    if not factor or (scale and factor < 100):
        return None
    number = Decimal("0" + re.sub(r"\D", "", whole) + "." + (fraction or "0")) * factor
    if number > LARGEST_NUMBER:
        return None
    return int(number) if number == int(number) else float(number)


def _spelled(phrase: str, language: str) -> int | None:
    for tag in dict.fromkeys((language, "en")):
        with suppress(ValueError):
            return int(text2num(phrase, tag))
    return None
