"""The small interface that the trie and the grammar share."""

from collections.abc import Hashable
from typing import Protocol, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

Tokens: TypeAlias = NDArray[np.int64]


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
