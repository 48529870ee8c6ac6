"""Dependence between fields: labels that dev seldom has together count against an answer."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

from ticketproof.fitting.ballot import Options
from ticketproof.fitting.targets import EMPTY

SMOOTHING = 0.25
STRENGTH = 0.6
_BEAM = 8
_HOPELESS = 0.02  # as a share of the likeliest option's probability


@dataclass(frozen=True)
class Pairs:
    rows: list[list[str]]  # dev's labels
    listed: list[bool]  # of a field that is not a list, it only counts whether it has a value

    def choose(self, options: Sequence[Options]) -> tuple[str, ...]:
        """The labels of the likeliest whole answer."""
        beam: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
        for choices in options:
            least = _HOPELESS * max(choices.values())
            longer = [
                (
                    score + math.log(probability) + STRENGTH * self._fit(labels, label),
                    (*labels, label),
                )
                for score, labels in beam
                for label, probability in choices.items()
                if probability >= least
            ]
            beam = sorted(longer, reverse=True)[:_BEAM]
        return beam[0][1]

    def _fit(self, earlier: Sequence[str], label: str) -> float:
        """Below 0 as far as `label` comes with the earlier ones less often than by chance."""
        *others, new = self._kinds([*earlier, label])
        total, counts = 0.0, self._counts
        for other in others:
            by_chance = counts[other] * counts[new] / max(1, len(self.rows))
            total += min(0, math.log((counts[other, new] + SMOOTHING) / (by_chance + SMOOTHING)))
        return total

    def _kinds(self, labels: Sequence[str]) -> list[tuple[int, str | None]]:
        return [(i, x if self.listed[i] or x in EMPTY else None) for i, x in enumerate(labels)]

    @cached_property
    def _counts(self) -> Counter[object]:
        counts: Counter[object] = Counter()
        for kinds in map(self._kinds, self.rows):
            counts.update([*kinds, *combinations(kinds, 2)])
        return counts
