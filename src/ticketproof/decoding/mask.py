"""Greedy choice among the allowed tokens."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ticketproof.decoding.state import DecodingError, State, Tokens

Logits: TypeAlias = NDArray[np.float32]


def mask(logits: Logits, allowed: Tokens) -> Logits:
    """Forbidden logits become -inf. Zero would not do: it beats every negative logit."""
    masked = np.full_like(logits, -np.inf)
    masked[allowed] = logits[allowed]
    return masked


def select(masked: Logits) -> int:
    """Where the largest logit is; the first of equals."""
    best = int(masked.argmax()) if len(masked) else None  # argmax stops at a NaN
    if best is None or masked[best] == -np.inf:
        raise DecodingError("no token is allowed, or none of them has a finite logit")
    if not np.isfinite(masked[best]):
        raise DecodingError(f"the model gave an allowed token the logit {masked[best]}")
    return best


def choose(state: State, logits: Logits, tokens: Tokens | None = None) -> int:
    """The best token that `state` permits.

    `logits` belong to `tokens` or, without those, to the whole vocabulary.
    """
    remaining = mask(logits, state.allowed()) if tokens is None else logits.copy()
    while True:
        best = select(remaining)
        token = best if tokens is None else int(tokens[best])
        if state.permits(token):
            return token
        remaining[best] = -np.inf
