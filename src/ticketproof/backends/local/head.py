"""From hidden states to tokens, computing only the logits that can matter."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ticketproof.backends.local.speedups import PackedLinear, can_prepack
from ticketproof.decoding import DecodingError, State, Unconstrained
from ticketproof.decoding.mask import Logits, choose
from ticketproof.decoding.state import Tokens

_FEW = 2048  # allowed tokens; for more, the whole product is quicker than picking rows


class Head:
    def __init__(self, model: PreTrainedModel) -> None:
        self._linear = model.get_output_embeddings()
        self._weight, self._bias = self._linear.weight.detach(), self._linear.bias
        self._whole: nn.Module | None = None
        config = model.config.get_text_config()
        self._scale = getattr(config, "logit_scale", None) or 1
        self._scale /= getattr(config, "logits_scaling", None) or 1
        self._cap = getattr(config, "final_logit_softcapping", None)

    def logits(self, hidden: Tensor, allowed: Sequence[Tokens]) -> list[Logits]:
        """For each row of `hidden`, the logits of its allowed tokens."""
        found: dict[int, Logits] = {}
        if few := [row for row, tokens in enumerate(allowed) if len(tokens) <= _FEW]:
            columns = np.unique(np.concatenate([allowed[row] for row in few]))
            picked = torch.from_numpy(columns).to(hidden.device)
            products = hidden[few].float() @ self._weight[picked].float().T
            table = self._finish(products if self._bias is None else products + self._bias[picked])
            for row, logits in zip(few, table, strict=True):
                found[row] = logits[columns.searchsorted(allowed[row])]
        if many := [row for row in range(len(allowed)) if row not in found]:
            table = self._finish(self._all_products(hidden[many]))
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
        logits, tokens = self._all_products(hidden)[:, :size].max(dim=1, keepdim=True)
        return self._finish(logits), tokens.cpu().numpy()

    def _all_products(self, hidden: Tensor) -> Tensor:
        if self._whole is None:  # a second copy of the weights, which most contracts never need
            prepack = can_prepack(self._weight)
            self._whole = PackedLinear(self._weight, self._bias) if prepack else self._linear
        products: Tensor = self._whole(hidden)
        return products

    def _finish(self, products: Tensor) -> Logits:
        """Scaling and capping keep the order of logits, but not their gaps."""
        logits = products.float() * self._scale
        return (self._cap * (logits / self._cap).tanh() if self._cap else logits).cpu().numpy()


def _attempt(state: State, logits: Logits, tokens: Tokens) -> int | DecodingError:
    try:
        return choose(state, logits, tokens)
    except DecodingError as error:
        return error
