"""The part of a ticket that is read, and its words."""

import re

MAX_CHARACTERS = 30_000
Span = tuple[int, int]
Mention = tuple[int, int, str]  # the first word, the last, and the value as a label

_LETTERS = r"[^\W\d_\u2e80-\ud7ff]+"  # scripts that have no spaces go by single characters
_WORD = re.compile(rf"\d+(?:[.,'’]\d+)*|{_LETTERS}(?:-{_LETTERS})*|\S")


def readable(text: str) -> str:
    """The start of `text`, without the lone surrogates that tokenizers refuse."""
    return text[:MAX_CHARACTERS].encode(errors="replace").decode()


def word_spans(text: str) -> list[Span]:
    """Where each word, numeral and sign starts and ends."""
    return [match.span() for match in _WORD.finditer(text)]
