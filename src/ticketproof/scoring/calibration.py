"""Does a confidence of 80% mean right four times in five?"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from ticketproof.scoring.statistics import Rate

BINS = 10


@dataclass(frozen=True)
class Bin:
    start: float
    confidence: float  # the mean of the answers in the bin
    right: Rate


def bins(guesses: Iterable[tuple[float, bool]]) -> list[Bin]:
    """Pairs of confidence and rightness, in bins of equal width. Empty bins are left out."""
    found = defaultdict(list)
    for confidence, right in guesses:
        found[min(int(confidence * BINS), BINS - 1)].append((confidence, right))
    return [
        Bin(index / BINS, fmean(c for c, _ in held), Rate(sum(r for _, r in held), len(held)))
        for index, held in sorted(found.items())
    ]


def calibration_error(filled: Sequence[Bin]) -> float:
    """The gap between confidence and accuracy, averaged over answers."""
    gaps = [abs(b.confidence - b.right.value) for b in filled]
    return fmean(gaps, weights=[b.right.total for b in filled])
