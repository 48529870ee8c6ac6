"""A set of listed values, decided tag by tag."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from ticketproof.modes.fitted.scores import OPTIONS, Options, minimize
from ticketproof.modes.fitted.targets import Tags

_DOUBTFUL = 3  # tags of a ticket that are tried both ways
_USUAL_BIAS = -2.5  # puts an even chance where the heads' usual weights see half a tag


@dataclass(frozen=True)
class TagScores:
    tags: Tags
    table: Tensor  # [ticket, tag, head]

    def __len__(self) -> int:
        return len(self.table)

    def weigh(self, truths: Sequence[str], usual: Tensor) -> Tensor:
        """The heads' weights, which all tags share, and then each tag's bias."""
        wanted, heads = self.tags.marks(truths).float(), len(usual)

        def weights(point: Tensor) -> Tensor:
            biases = _USUAL_BIAS + point[heads] + point[heads + 1 :]
            return torch.cat([usual * point[:heads].exp(), biases])

        def loss(point: Tensor) -> Tensor:
            logits = self._logits(weights(point))
            misfit = binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
            return misfit + point.square().sum()

        return weights(minimize(loss, torch.zeros(heads + 1 + wanted.shape[1])))

    def options(self, weights: Tensor) -> list[Options]:
        return list(map(self._sets, self._logits(weights)))

    def _logits(self, weights: Tensor) -> Tensor:
        heads = self.table.shape[2]
        return self.table @ weights[:heads] + weights[heads:]

    def _sets(self, logits: Tensor) -> Options:
        """The likeliest sets of a size that the contract allows."""
        tags, odds = self.tags, logits.tolist()
        size = min(max(int((logits > 0).sum()), tags.fewest), tags.most, len(odds))
        best = set(logits.topk(size).indices.tolist())
        doubtful = logits.abs().argsort()[:_DOUBTFUL].tolist()
        sets = [
            best ^ set(some) for n in range(_DOUBTFUL + 1) for some in combinations(doubtful, n)
        ]
        none = float(logsigmoid(-logits).sum())
        chances = {
            tags.label(each): max(1e-12, math.exp(none + sum(odds[tag] for tag in each)))
            for each in sets
            if tags.fewest <= len(each) <= tags.most or each == best
        }
        return dict(sorted(chances.items(), key=lambda option: -option[1])[:OPTIONS])
