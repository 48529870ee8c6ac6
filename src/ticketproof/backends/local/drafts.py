"""Guessing an answer's next tokens from text already seen. The model checks every guess."""

from collections import Counter, defaultdict
from collections.abc import Sequence

_ORDERS = (6, 3, 2)  # tokens of context, longest first


class Drafter:
    """Counts what followed each few tokens: in the prompts, and in the batch's answers so far."""

    def __init__(self) -> None:
        self._followers: defaultdict[tuple[int, ...], Counter[int]] = defaultdict(Counter)

    def learn(self, sequence: Sequence[int], start: int = 0) -> None:
        for order in _ORDERS:
            for end in range(max(start, order), len(sequence)):
                self._followers[tuple(sequence[end - order : end])][sequence[end]] += 1

    def guess(self, sequence: Sequence[int]) -> tuple[int, float] | None:
        """The likeliest next token, and roughly how often such a guess is right."""
        for order in _ORDERS:
            if followers := self._followers.get(tuple(sequence[-order:])):
                [(token, count)] = followers.most_common(1)
                return token, count / (followers.total() + 1 / order**2 * 4)
        return None
