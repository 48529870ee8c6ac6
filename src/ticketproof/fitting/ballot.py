"""Weighing what the heads and the language model say of a field's candidate values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ticketproof.fitting.optimize import IMPOSSIBLE, minimize
from ticketproof.fitting.targets import OTHER, STATED

MENTIONS = 5  # the best of a ticket's mentions, which stand in for the class STATED
_OPTIONS = 6
Options = dict[str, float]  # the likeliest labels with their probabilities, best first


@dataclass(frozen=True)
class Ballot:
    labels: NDArray[Any]  # [ticket, candidate]; STATED marks an unused place
    scores: Tensor  # [ticket, candidate, head]

    @classmethod
    def of(
        cls, classes: list[str], scores: Tensor, found: Sequence[Mapping[str, float]] | None
    ) -> Self:
        """`scores` are for the classes; `found` has the reader's scores for the mentions."""
        labels = np.tile(np.array(classes, dtype=object), (len(scores), 1))
        if found is None:
            return cls(labels, scores)
        last = len(classes) - 1
        columns = [*range(last), *[last] * MENTIONS]
        labels, read = labels[:, columns], torch.zeros(len(scores), len(columns), 1)
        for row, mentions in enumerate(found):
            for column, (label, score) in enumerate(mentions.items(), last):
                labels[row, column], read[row, column] = label, score
        return cls(labels, torch.cat([scores[:, columns], read], dim=2))

    def with_votes(self, votes: Sequence[str]) -> "Ballot":
        """The first tickets, with a language model's labels. A new one takes OTHER's place."""
        labels, voted = self.labels[: len(votes)], np.array(votes, dtype=object)[:, None]
        new = ~(labels == voted).any(1, keepdims=True)
        labels = np.where(new & (labels == OTHER), voted, labels)
        marks = torch.from_numpy((labels == voted) & (voted != OTHER))
        return Ballot(labels, torch.cat([self.scores[: len(votes)], marks[:, :, None]], dim=2))

    def weigh(self, truths: Sequence[str], usual: Tensor, classes: list[str]) -> Tensor:
        """The heads' weights that make `truths` likeliest. They are positive, and near `usual`."""
        right = self.labels == np.array(truths[: len(self.labels)], dtype=object)[:, None]
        if OTHER in classes:
            right[:, classes.index(OTHER)] |= ~right.any(1)
        rows = right.any(1)
        known, wrong = Ballot(self.labels[rows], self.scores[rows]), torch.from_numpy(~right[rows])

        def loss(point: Tensor) -> Tensor:
            chances = known._log_probabilities(usual * point.exp()).masked_fill(wrong, IMPOSSIBLE)
            return point.square().sum() / 2 - chances.logsumexp(1).sum()

        return usual * minimize(loss, torch.zeros_like(usual)).exp()

    def options(self, weights: Tensor) -> list[Options]:
        top = self._log_probabilities(weights).topk(min(_OPTIONS + 1, self.scores.shape[1]))
        labels = np.take_along_axis(self.labels, top.indices.numpy(), axis=1)
        return list(map(_merged, labels, top.values.exp().tolist()))

    def _log_probabilities(self, weights: Tensor) -> Tensor:
        return (self.scores @ weights).masked_fill(self._unused, IMPOSSIBLE).log_softmax(1)

    @cached_property
    def _unused(self) -> Tensor:
        return torch.from_numpy(self.labels == STATED)


def _merged(labels: Sequence[str], probabilities: Sequence[float]) -> Options:
    options: Options = {}
    for label, probability in zip(labels, probabilities, strict=True):
        if label not in (OTHER, STATED):
            options[label] = options.get(label, 1e-12) + probability
    return dict(sorted(options.items(), key=lambda option: -option[1]))
