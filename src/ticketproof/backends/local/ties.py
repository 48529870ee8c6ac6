"""Telling rounding from a real change, by replaying an answer on the reference path."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.backends.base import Request

if TYPE_CHECKING:
    from ticketproof.backends.local.engine import Engine


@dataclass(frozen=True)
class Rounding:
    """What a dtype does to answers. docs/decoding.md has the measurements."""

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


def shortfall(engine: "Engine", request: Request, answer: Answer) -> float:
    """The most that a token of `answer` lies below the best permitted one, in logits.

    It is infinite if decoding could not have given this answer at all.
    """
    from ticketproof.decoding.mask import choose

    vocabulary = engine.vocabulary
    generation = engine.start(request)
    tokens = list(answer.token_ids or vocabulary.encode(answer.raw))
    if generation.error or max(tokens, default=0) >= vocabulary.size:
        return math.inf
    worst = 0.0
    for index, logits in enumerate(engine.replay(request, tokens)):
        token = tokens[index] if index < len(tokens) else max(vocabulary.eos, key=logits.item)
        if generation.finish_reason or not generation.state.permits(token):
            break
        worst = max(worst, logits[choose(generation.state, logits)] - logits[token])
        generation.push(token)
    replayed = (vocabulary.decode(generation.tokens), generation.finish_reason)
    return float(worst) if replayed == (answer.raw, answer.finish_reason) else math.inf
