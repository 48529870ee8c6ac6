"""From hidden states to chosen tokens. Only the logits that can matter leave the device."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel

from ticketproof.backends.local.kernels import PackedLinear, can_prepack, quick_linear
from ticketproof.decoding import DecodingError, State
from ticketproof.decoding.mask import Logits, Tokens, choose

_FEW = 2048  # allowed tokens; for more, the whole product is quicker than picking rows
_SHORTLIST = 16


class Choice(NamedTuple):
    token: int
    lead: float  # at least this far, in logits, from any other permitted token


Outcome: TypeAlias = Choice | DecodingError


class Shortlist(NamedTuple):
    tokens: Tokens  # sorted
    logits: Logits
    ceiling: float = -math.inf  # of every allowed token that is not on it

    def choose(self, state: State) -> Choice:
        token = choose(state, self.logits, self.tokens)
        own, others = self.logits[self.tokens == token][0], self.logits[self.tokens != token]
        return Choice(token, min(own - self.ceiling, np.abs(others - own).min(initial=math.inf)))


class Chooser(ABC):
    """Greedy choice for a batch of rows, each of which stands for the logits of all tokens."""

    def __init__(self, rows_at_once: int) -> None:
        self._rows_at_once = rows_at_once

    def logits(self, rows: Tensor, allowed: Sequence[Tokens]) -> list[Logits]:
        """For each row, the logits of its allowed tokens."""
        found: dict[int, Logits] = {}
        if few := [row for row, tokens in enumerate(allowed) if len(tokens) <= _FEW]:
            columns = np.unique(np.concatenate([allowed[row] for row in few]))
            table = self._finish(self._some(rows[few], torch.from_numpy(columns).to(rows.device)))
            for row, logits in zip(few, table, strict=True):
                found[row] = logits[columns.searchsorted(allowed[row])]
        if many := [row for row in range(len(allowed)) if row not in found]:
            for row, logits in zip(many, self._finish(self._all(rows[many])), strict=True):
                found[row] = logits[allowed[row]]
        return [found[row] for row in range(len(allowed))]

    def choose(self, rows: Tensor, states: Sequence[State]) -> list[Outcome]:
        step = self._rows_at_once
        parts = ((rows[n : n + step], states[n : n + step]) for n in range(0, len(states), step))
        return [choice for part in parts for choice in self._choose(*part)]

    def _choose(self, rows: Tensor, states: Sequence[State]) -> list[Outcome]:
        allowed = [state.allowed() for state in states]
        found: dict[int, Outcome] = {}
        if wide := [row for row, tokens in enumerate(allowed) if len(tokens) > _FEW]:
            for row, shortlist in zip(wide, self._shortlists(rows[wide]), strict=True):
                with suppress(DecodingError):  # nothing on it is permitted
                    if (choice := shortlist.choose(states[row])).lead > 0:
                        found[row] = choice
        rest = [row for row in range(len(states)) if row not in found]
        for row, logits in zip(
            rest, self.logits(rows[rest], [allowed[row] for row in rest]), strict=True
        ):
            try:
                found[row] = Shortlist(allowed[row], logits).choose(states[row])
            except DecodingError as error:
                found[row] = error
        return [found[row] for row in range(len(states))]

    def _shortlists(self, rows: Tensor) -> Iterator[Shortlist]:
        products = self._all(rows)
        tokens, least = _best(products)
        return self._listed(tokens, products.gather(1, tokens), least)

    def _listed(self, tokens: Tensor, products: Tensor, ceiling: Tensor) -> Iterator[Shortlist]:
        logits, ceilings = self._finish(products), self._finish(ceiling).tolist()
        return map(Shortlist, tokens.cpu().numpy(), logits, ceilings)

    @abstractmethod
    def _some(self, rows: Tensor, columns: Tensor) -> Tensor: ...

    @abstractmethod
    def _all(self, rows: Tensor) -> Tensor: ...

    def _finish(self, products: Tensor) -> Logits:
        return products.float().cpu().numpy()


class Given(Chooser):
    """The rows are the logits."""

    def _some(self, rows: Tensor, columns: Tensor) -> Tensor:
        return rows[:, columns]

    def _all(self, rows: Tensor) -> Tensor:
        return rows


class Head(Chooser):
    """The rows are hidden states, and this is the model's output layer."""

    def __init__(self, model: PreTrainedModel, rows_at_once: int) -> None:
        super().__init__(rows_at_once)
        self._linear = model.get_output_embeddings()
        self._weight, self._bias = self._linear.weight.detach(), self._linear.bias
        config = model.config.get_text_config()
        self._scale = getattr(config, "logit_scale", None) or 1
        self._scale /= getattr(config, "logits_scaling", None) or 1
        self._cap = getattr(config, "final_logit_softcapping", None)

    def prepare(self) -> None:
        """Make the second copy of the weights, which most contracts never need."""
        _ = self._screen or self._whole

    def _shortlists(self, rows: Tensor) -> Iterator[Shortlist]:
        if not self._screen:
            return super()._shortlists(rows)
        tokens, ceiling = self._screen.best(rows)
        return self._listed(tokens, (self._weight[tokens] @ rows[:, :, None])[..., 0], ceiling)

    def _some(self, rows: Tensor, columns: Tensor) -> Tensor:
        products: Tensor = rows.float() @ self._weight[columns].float().T
        return products if self._bias is None else products.add_(self._bias[columns])

    def _all(self, rows: Tensor) -> Tensor:
        products: Tensor = self._whole(rows)
        return products

    def _finish(self, products: Tensor) -> Logits:
        """Scaling and capping keep the order of logits, but not their gaps."""
        logits = products.float() * self._scale
        return super()._finish(self._cap * (logits / self._cap).tanh() if self._cap else logits)

    @cached_property
    def _screen(self) -> "Screen | None":
        wanted = self._weight.dtype == torch.float32 and self._bias is None
        return Screen(self._weight) if wanted and Screen.is_quick(self._weight) else None

    @cached_property
    def _whole(self) -> nn.Module:
        prepack = can_prepack(self._weight) and not self._screen
        return quick_linear(self._weight, self._bias) if prepack else self._linear


class Screen:
    """The output layer in bfloat16, with a bound on its error. It only rules tokens out."""

    def __init__(self, weight: Tensor) -> None:
        self._linear = PackedLinear(weight.bfloat16(), None)
        parts = weight.split(4096)
        self._longest = max(float(part.norm(dim=1).max()) for part in parts)
        self._rounding = max(float((part - part.bfloat16()).norm(dim=1).max()) for part in parts)

    @staticmethod
    def is_quick(weight: Tensor) -> bool:
        native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
        return native and can_prepack(weight[:1].bfloat16())

    def best(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Each row's likely tokens, and a float32 product that no other token can pass."""
        tokens, least = _best(self._linear(rounded := hidden.bfloat16()))
        size, least = hidden.norm(dim=1), least.float()
        # Cauchy-Schwarz for the roundings of both factors, then those of the sums and the result.
        error = (hidden - rounded).norm(dim=1) * self._longest + 1.01 * size * self._rounding
        error += hidden.shape[1] * 2**-22 * size * self._longest + least.abs() * 2**-7
        return tokens, least + error


def _best(products: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's largest columns, sorted, and a value that no other passes."""
    values, columns = products.topk(min(_SHORTLIST, products.shape[1]))
    return columns.sort().values, values[:, -1]
