"""The interface that the trie and the grammar share, and greedy choice among their tokens."""

from collections.abc import Hashable
from typing import Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tokens: TypeAlias = NDArray[np.int64]

Logits: TypeAlias = NDArray[np.float32]


class DecodingError(Exception):
    """No token can be chosen. It costs one ticket, as an error answer."""


class State(Hashable, Protocol):
    """A point in an answer. States never change, so tickets share them."""

    def allowed(self) -> Tokens:
        """The tokens worth a logit, sorted."""

    def permits(self, token: int) -> bool:
        """The last word on a token. A grammar checks lazily, so it may refuse an `allowed` one."""

    def forced(self) -> int | None:
        """The next token if the model has no say. Any EOS stands for all of them."""

    def advance(self, token: int) -> Self:
        """The state after `token`, which must be permitted and not EOS."""


class Unconstrained:
    """Any token that the tokenizer has. Models may have more logits than that."""

    def __init__(self, size: int) -> None:
        self._tokens = np.arange(size)

    def allowed(self) -> Tokens:
        return self._tokens

    def permits(self, token: int) -> bool:
        return token < len(self._tokens)

    def forced(self) -> None:
        return None

    def advance(self, token: int) -> Self:
        return self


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
