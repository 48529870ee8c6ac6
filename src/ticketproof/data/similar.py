"""Grouping duplicates and near-duplicates, in time that grows with the amount of text.

A text is the set of its runs of five letters. MinHash estimates how much two sets overlap, and
only texts that agree on a whole band of their signatures are compared.
"""

import re
import string
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from rensa import RMinHash
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SIMILARITY = 0.6  # the share of their runs that near-duplicates have in common
_RUN = 5
_HASHES, _BAND = 128, 4
_MIX = np.uint64(0x9E3779B97F4A7C15)
_NOT_A_WORD = re.compile(r"[\W_]+")
_ASCII_MARKS = bytes(c for c in range(128) if not chr(c).isalnum())
_DIGITS = str.maketrans("", "", string.digits)
_FORM_SAMPLE, _FORM_SHARE = 400, 0.05


def group_similar(texts: Sequence[str], ignore_form: bool = False) -> list[int]:
    """A group number for each text. Letter case, punctuation and digits make no difference.

    With `ignore_form`, wording that many of the texts share does not count, and digits do.
    """
    keys = [_letters(text, keep_digits=ignore_form) for text in texts]
    distinct = sorted(set(keys))  # so that the order of the rows changes nothing
    form = _common_runs(distinct) if ignore_form else set()
    signatures = np.empty((len(distinct), _HASHES), np.uint32)
    for row, key in enumerate(distinct):
        runs = _runs(key)
        minhash = RMinHash(_HASHES, 0)
        minhash.update((set(runs) - form or [key]) if form else runs)
        signatures[row] = minhash.digest()
    groups = dict(zip(distinct, _link(signatures).tolist(), strict=True))
    return [groups[key] for key in keys]


def _letters(text: str, keep_digits: bool) -> str:
    if text.isascii():  # the same result, many times faster
        kept = text.lower().encode().translate(None, _ASCII_MARKS).decode()
    else:
        kept = _NOT_A_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())
    return (kept if keep_digits else kept.translate(_DIGITS) or kept).ljust(_RUN)


def _runs(text: str) -> list[str]:
    return [text[start : start + _RUN] for start in range(len(text) - _RUN + 1)]


def _common_runs(texts: list[str]) -> set[str]:
    sample = texts[:: 1 + len(texts) // _FORM_SAMPLE]
    counts = Counter(run for text in sample for run in set(_runs(text)))
    return {run for run, count in counts.items() if count > max(4, _FORM_SHARE * len(sample))}


def _link(signatures: NDArray[np.uint32]) -> NDArray[np.int32]:
    count = len(signatures)
    groups = np.arange(count, dtype=np.int32)
    for start in range(0, _HASHES, _BAND):
        keys = np.zeros(count, np.uint64)
        for column in signatures[:, start : start + _BAND].T:
            keys = (keys + column) * _MIX
        order = np.argsort(keys, kind="stable")
        # A few neighbours in a bucket. The libraries' indexes give all, which is quadratic when
        # tickets share a form.
        a = np.concatenate([order[:-step] for step in (1, 2, 3)])
        b = np.concatenate([order[step:] for step in (1, 2, 3)])
        new = (keys[a] == keys[b]) & (groups[a] != groups[b])
        a, b = a[new], b[new]
        alike = (signatures[a] == signatures[b]).mean(axis=1) >= SIMILARITY
        links = coo_array(
            (np.ones(alike.sum()), (groups[a[alike]], groups[b[alike]])), (count,) * 2
        )
        groups = connected_components(links, directed=False)[1][groups]
    return groups
