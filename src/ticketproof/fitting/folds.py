"""Dealing texts into folds, whatever their labels and their order."""

from collections.abc import Sequence

from ticketproof.files import digest


def text_key(text: str) -> str:
    """The same for copies of a text, which must never teach one another."""
    return digest(text.casefold().split())


def deal(texts: Sequence[str], count: int) -> list[int]:
    """The fold of each text. The folds are even, and copies share one."""
    keys = [text_key(text) for text in texts]
    folds = {key: rank % count for rank, key in enumerate(sorted(set(keys)))}
    return [folds[key] for key in keys]
