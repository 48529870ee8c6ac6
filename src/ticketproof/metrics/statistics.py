"""Intervals, the paired test and calibration. Tested against scipy, which is slow to import."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

SIGNIFICANCE = 0.05
_Z = 1.959963984540054  # the normal quantile of a 95% interval

BINS = 10


@dataclass(frozen=True, slots=True)
class Rate:
    count: int
    tickets: int  # never zero
    per_ticket: int = 1  # chances that each ticket has, such as its fields

    @property
    def total(self) -> int:
        return self.tickets * self.per_ticket

    @property
    def value(self) -> float:
        return self.count / self.total

    @property
    def interval(self) -> tuple[float, float]:
        # A ticket's fields fail together, so only tickets count as independent trials.
        return wilson(self.value, self.tickets)


def wilson(share: float, trials: int) -> tuple[float, float]:
    """The 95% Wilson score interval of a share."""
    weight = _Z**2 / trials
    centre = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return (0.0 if share == 0 else centre - reach, 1.0 if share == 1 else centre + reach)


def mcnemar(fixed: int, broken: int) -> float:
    """The exact two-sided p-value: would a fair coin split the changes this unevenly?"""
    changes, fewer = fixed + broken, min(fixed, broken)
    if changes - 2 * fewer <= 1:
        return 1.0
    log_scale = math.lgamma(changes + 1) - changes * math.log(2)
    return 2 * math.fsum(
        math.exp(log_scale - math.lgamma(k + 1) - math.lgamma(changes - k + 1))
        for k in range(fewer + 1)
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, corrected for their number by Holm's step-down method."""
    corrected, highest = list(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        corrected[place] = highest = min(
            1.0, max(highest, p_values[place] * (len(p_values) - rank))
        )
    return corrected


def paired_interval(fixed: int, broken: int, pairs: int) -> tuple[float, float]:
    """The 95% Bonett-Price interval of `(fixed - broken) / pairs`."""
    up, down = (fixed + 1) / (pairs + 2), (broken + 1) / (pairs + 2)
    reach = _Z * math.sqrt((up + down - (up - down) ** 2) / (pairs + 2))
    return max(-1.0, up - down - reach), min(1.0, up - down + reach)


@dataclass(frozen=True)
class Bin:
    start: float
    confidence: float  # the mean of the answers in the bin
    right: Rate


def bin_start(confidence: float) -> float:
    return min(int(confidence * BINS), BINS - 1) / BINS


def bins(guesses: Iterable[tuple[float, bool]]) -> list[Bin]:
    """Pairs of confidence and rightness, in bins of equal width. Empty bins are left out."""
    found = defaultdict(list)
    for confidence, right in guesses:
        found[bin_start(confidence)].append((confidence, right))
    return [
        Bin(start, fmean(c for c, _ in held), Rate(sum(r for _, r in held), len(held)))
        for start, held in sorted(found.items())
    ]


def calibration_error(filled: Sequence[Bin]) -> float:
    """The gap between confidence and accuracy, averaged over answers."""
    gaps = [abs(b.confidence - b.right.value) for b in filled]
    return fmean(gaps, weights=[b.right.total for b in filled])
