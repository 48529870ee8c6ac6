"""Grouping duplicates and near-duplicates, in time that grows with the amount of text.

A text is the set of its runs of five letters. MinHash estimates how much two sets overlap, and
only texts that agree on a whole band of their signatures are compared.
"""

import re
import string
import unicodedata
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

SIMILARITY = 0.6  # the share of their runs that near-duplicates have in common
_RUN = 5
_BINS, _BAND = 128, 4
_EMPTY = np.iinfo(np.uint32).max
_MIX = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_CHARACTERS = 200_000  # what the processor's cache holds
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
    form = _common_runs(distinct) if ignore_form else None
    signatures = np.concatenate([_sign(chunk, form) for chunk in _chunks(distinct)])
    groups = dict(zip(distinct, _link(signatures).tolist(), strict=True))
    return [groups[key] for key in keys]


def _letters(text: str, keep_digits: bool) -> str:
    if text.isascii():  # the same result, many times faster
        kept = text.lower().encode().translate(None, _ASCII_MARKS).decode()
    else:
        kept = _NOT_A_WORD.sub("", unicodedata.normalize("NFKC", text).casefold())
    return (kept if keep_digits else kept.translate(_DIGITS) or kept).ljust(_RUN)


def _chunks(texts: list[str]) -> Iterator[list[str]]:
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text) + _BINS
        if size > _CHUNK_CHARACTERS or end == len(texts):
            yield texts[start:end]
            start, size = end, 0


def _runs(texts: list[str]) -> tuple[NDArray[np.intp], NDArray[np.uint32]]:
    """For every run of letters, the index of its text and its hash."""
    codes = np.frombuffer("".join(texts).encode("utf-32-le"), np.uint32)
    owners = np.repeat(np.arange(len(texts)), [len(text) for text in texts])
    count = len(codes) - _RUN + 1
    hashes = np.zeros(count, np.uint64)
    for offset in range(_RUN):
        hashes += codes[offset : offset + count]
        hashes *= _MIX
    hashes ^= hashes >> np.uint64(29)
    hashes *= _MIX
    inside = owners[:count] == owners[_RUN - 1 :]
    return owners[:count][inside], (hashes >> np.uint64(32)).astype(np.uint32)[inside]


def _common_runs(texts: list[str]) -> NDArray[np.uint32]:
    sample = texts[:: 1 + len(texts) // _FORM_SAMPLE]
    each = np.concatenate([np.unique(_runs([text])[1]) for text in sample])
    runs, counts = np.unique(each, return_counts=True)
    return runs[counts > max(4, _FORM_SHARE * len(sample))]


def _sign(texts: list[str], ignored: NDArray[np.uint32] | None) -> NDArray[np.uint32]:
    """One-permutation MinHash: the least hash in each bin, for each text."""
    owners, hashes = _runs(texts)
    if ignored is not None:
        counted = ~np.isin(hashes, ignored)
        owners, hashes = owners[counted], hashes[counted]
    flat = np.full(len(texts) * _BINS, _EMPTY, np.uint32)
    np.minimum.at(flat, owners * _BINS + hashes % _BINS, hashes)
    signatures = flat.reshape(-1, _BINS)
    # A short text leaves bins empty. Each borrows from others, in an order that all texts share.
    for attempt in range(16):
        if (empty := signatures == _EMPTY).any():
            lenders = np.random.RandomState(attempt).permutation(_BINS)
            signatures = np.where(empty, signatures[:, lenders], signatures)
    return signatures


def _link(signatures: NDArray[np.uint32]) -> NDArray[np.int32]:
    count = len(signatures)
    groups = np.arange(count, dtype=np.int32)
    for start in range(0, _BINS, _BAND):
        keys = np.zeros(count, np.uint64)
        for column in signatures[:, start : start + _BAND].T:
            keys = (keys + column) * _MIX
        order = np.argsort(keys, kind="stable")
        # A few neighbours in a bucket, not all: a crowded one must not cost its square.
        a = np.concatenate([order[:-step] for step in (1, 2, 3)])
        b = np.concatenate([order[step:] for step in (1, 2, 3)])
        new = (keys[a] == keys[b]) & (groups[a] != groups[b]) & (signatures[a, start] != _EMPTY)
        a, b = a[new], b[new]
        alike = (signatures[a] == signatures[b]).mean(axis=1) >= SIMILARITY
        links = coo_array(
            (np.ones(alike.sum()), (groups[a[alike]], groups[b[alike]])), (count,) * 2
        )
        groups = connected_components(links, directed=False)[1][groups]
    return groups
