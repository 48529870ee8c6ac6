"""Columns that hold a set of tags: in one cell, under a repeated header, or as a JSON array."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from ticketproof.data.columns import fold
from ticketproof.data.labels import Labels, merge_words
from ticketproof.suite import Contract
from ticketproof.suite.contract import MAX_FIELD_VALUES

APART = "\x1f"  # between the cells of one row
_BETWEEN = re.compile(r"[,;|\n]")
_WRITTEN_LIST = re.compile(r"""\[\s*(?:(["']).*\1)?\s*\]""", re.DOTALL)
_QUOTED = re.compile(r"""(["'])(.*?)(?<!\\)\1""")


def looks_like_tags(spellings: Iterable[str]) -> bool:
    """Whether the cells are combinations: they have parts that stand in other cells too."""
    rows = list(split_tags(list(spellings), ()).values())
    counts = Counter(fold(tag) for row in rows for tag in set(row))
    several = [row for row in rows if len(row) > 1]
    recurring = sum(any(counts[fold(tag)] > 1 for tag in row) for row in several)
    return 2 * recurring > len(several)


def split_tags(spellings: Sequence[str], known: Iterable[str]) -> dict[str, list[str]]:
    """A `known` tag stays whole, whatever it holds."""
    whole = set(map(fold, known))

    def split(cell: str, alone: bool) -> list[str]:
        if _WRITTEN_LIST.fullmatch(cell):
            return [tag for _, tag in _QUOTED.findall(cell)]
        return _BETWEEN.split(cell) if alone and fold(cell) not in whole else [cell]

    rows = {
        text: [
            t.strip() for c in text.split(APART) for t in split(c, APART not in text) if t.strip()
        ]
        for text in spellings
    }
    # Zendesk puts only a space between tags, which are in lower case and hold none.
    cells = [text for text in spellings if text]
    words = {word for text in cells for word in text.split()}
    plain = all(rows[text] == [text] and text == text.lower() for text in cells)
    if plain and (set(map(fold, words)) <= whole or len(words) <= len(cells)):
        return {text: [text] if fold(text) in whole else text.split() for text in spellings}
    return rows


def read_tags(spellings: Counter[str], contract: Contract | None, name: str) -> Labels:
    listed = [tag for tag in (contract and contract.labels(name)) or () if isinstance(tag, str)]
    rows = split_tags(list(spellings), listed)
    said: Counter[str] = Counter()
    for text, tags in rows.items():
        said.update(dict.fromkeys(tags, spellings[text]))
    usual, known = merge_words(said), {fold(tag): tag for tag in listed}
    usual |= {tag: tag if tag in listed else known[fold(tag)] for tag in said if fold(tag) in known}
    choices = sorted(set(usual.values()))
    items = {"enum": choices} if len(choices) <= MAX_FIELD_VALUES else {"type": "string"}
    values = {text: sorted({usual[tag] for tag in tags}) for text, tags in rows.items()}
    return Labels({"type": "array", "items": items, "uniqueItems": True}, values, usual)
