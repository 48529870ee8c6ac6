"""From hidden states to tokens, computing only the logits that can matter."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ticketproof.backends.local.speedups import PackedLinear, can_prepack
from ticketproof.decoding import DecodingError, State, Unconstrained
from ticketproof.decoding.mask import Logits, choose
from ticketproof.decoding.state import Tokens

_FEW = 2048  # allowed tokens; for more, the whole product is quicker than picking rows


class Head:
    def __init__(self, linear: nn.Linear) -> None:
        self._weight = linear.weight.detach()
        self._linear = linear
        self._whole: nn.Module | None = None

    def all_logits(self, hidden: Tensor) -> Tensor:
        if self._whole is None:  # a second copy of the weights, which most contracts never need
            self._whole = PackedLinear(self._linear) if can_prepack(self._weight) else self._linear
        logits: Tensor = self._whole(hidden)
        return logits

    def logits(self, hidden: Tensor, allowed: Sequence[Tokens]) -> list[Logits]:
        """For each row of `hidden`, the logits of its allowed tokens."""
        found: dict[int, Logits] = {}
        if few := [row for row, tokens in enumerate(allowed) if len(tokens) <= _FEW]:
            columns = np.unique(np.concatenate([allowed[row] for row in few]))
            picked = self._weight[torch.from_numpy(columns).to(hidden.device)]
            table = (hidden[few].float() @ picked.float().T).cpu().numpy()
            for row, logits in zip(few, table, strict=True):
                found[row] = logits[columns.searchsorted(allowed[row])]
        if many := [row for row in range(len(allowed)) if row not in found]:
            table = self.all_logits(hidden[many]).float().cpu().numpy()
            for row, logits in zip(many, table, strict=True):
                found[row] = logits[allowed[row]]
        return [found[row] for row in range(len(allowed))]

    def choose(self, hidden: Tensor, states: Sequence[State]) -> list[int | DecodingError]:
        if all(isinstance(state, Unconstrained) for state in states):
            logits, tokens = self._best(hidden, len(states[0].allowed()))
            rows = zip(states, logits, tokens, strict=True)
        else:
            allowed = [state.allowed() for state in states]
            rows = zip(states, self.logits(hidden, allowed), allowed, strict=True)
        return [_attempt(*row) for row in rows]

    def _best(self, hidden: Tensor, size: int) -> tuple[Logits, Tokens]:
        """Only each row's best token leaves the device: [rows, 1] twice."""
        logits, tokens = self.all_logits(hidden)[:, :size].max(dim=1, keepdim=True)
        return logits.float().cpu().numpy(), tokens.cpu().numpy()


def _attempt(state: State, logits: Logits, tokens: Tokens) -> int | DecodingError:
    try:
        return choose(state, logits, tokens)
    except DecodingError as error:
        return error
