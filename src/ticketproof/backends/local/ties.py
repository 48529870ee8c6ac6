"""What rounding can do to answers: how close a tie must be, and how many there may be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ticketproof.answer import Answer


@dataclass(frozen=True)
class Rounding:
    """What a dtype does to answers. docs/architecture.md has the measurements."""

    margin: float  # logits
    free_flips: float  # the chance that a token of an answer comes out otherwise
    constrained_flips: float  # lower, since most tokens are forced


ROUNDING = {
    "float32": Rounding(0.002, 1e-4, 2e-5),
    "float16": Rounding(0.1, 0.002, 0.0005),
    "bfloat16": Rounding(0.75, 0.012, 0.004),
}


def coarser(*dtypes: str) -> Rounding:
    return max((ROUNDING[dtype] for dtype in dtypes), key=lambda rounding: rounding.margin)


def allowance(answers: Sequence[Answer], flip_chance: float) -> int:
    """The expected number of changed answers, and three standard deviations."""
    chances = [1 - (1 - flip_chance) ** (answer.answer_tokens or 0) for answer in answers]
    return math.ceil(sum(chances) + 3 * math.sqrt(sum(p * (1 - p) for p in chances)))
