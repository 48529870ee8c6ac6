"""From the heads' scores to probabilities: weighing them, and calibrating the result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import binom, poisson
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ticketproof.modes.fitted.targets import OTHER, STATED

IMPOSSIBLE = -1e4  # a log-probability; -inf would give gradients that are not numbers

MENTIONS = 5  # the best of a ticket's mentions, which stand in for the class STATED
OPTIONS = 6
Options = dict[str, float]  # the likeliest labels with their probabilities, best first

RISK = 0.05  # of an accepted set that only looks precise enough


def minimize(loss: Callable[[Tensor], Tensor], start: Tensor) -> Tensor:
    point = start.clone().requires_grad_()
    optimizer = torch.optim.LBFGS(
        [point], max_iter=60, history_size=10, line_search_fn="strong_wolfe"
    )

    def evaluate() -> Tensor:
        optimizer.zero_grad()
        (value := loss(point)).backward()
        return value

    optimizer.step(evaluate)
    return point.detach()


def logsumexp_by(owners: Tensor, values: Tensor, count: int) -> Tensor:
    """Row `i` joins the rows of `values` whose owner is `i`."""
    empty = values.new_full((count, *values.shape[1:]), IMPOSSIBLE)
    index = owners.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
    peaks = empty.scatter_reduce(0, index, values.detach(), "amax")
    sums = torch.zeros_like(empty).index_add(0, owners, (values - peaks[owners]).exp())
    return peaks + sums.clamp(min=0.5).log()  # only an empty sum is below 1


class Found(NamedTuple):
    """What a reader finds in a ticket."""

    scores: Mapping[str, float]  # of its best mentions
    barred: bool  # its first choice was one that the contract forbids, such as too long a string


@dataclass(frozen=True)
class Scores:
    labels: NDArray[Any]  # [ticket, candidate]; STATED marks an unused place
    table: Tensor  # [ticket, candidate, head]
    barred: Sequence[bool] = ()  # for each ticket, if there is a reader
    other: int | None = None  # the place of the class OTHER

    def __len__(self) -> int:
        return len(self.table)

    @classmethod
    def of(cls, classes: list[str], scores: Tensor, found: Sequence[Found] | None) -> Self:
        """`scores` are for the classes; `found` has the reader's scores for the mentions."""
        labels = np.tile(np.array(classes, dtype=object), (len(scores), 1))
        other = classes.index(OTHER) if OTHER in classes else None
        if found is None:
            return cls(labels, scores, (), other)
        last = len(classes) - 1
        columns = [*range(last), *[last] * MENTIONS]
        labels, read = labels[:, columns], torch.zeros(len(scores), len(columns), 1)
        for row, mentions in enumerate(found):
            for column, (label, score) in enumerate(mentions.scores.items(), last):
                labels[row, column], read[row, column] = label, score
        return cls(
            labels,
            torch.cat([scores[:, columns], read], dim=2),
            [each.barred for each in found],
            other,
        )

    def with_votes(self, votes: Sequence[str]) -> "Scores":
        """The first tickets, with a language model's labels. A new one takes OTHER's place."""
        labels, voted = self.labels[: len(votes)], np.array(votes, dtype=object)[:, None]
        new = ~(labels == voted).any(1, keepdims=True)
        labels = np.where(new & (labels == OTHER), voted, labels)
        marks = torch.from_numpy((labels == voted) & (voted != OTHER))
        table = torch.cat([self.table[: len(votes)], marks[:, :, None]], dim=2)
        return replace(self, labels=labels, table=table)

    def weigh(self, truths: Sequence[str], usual: Tensor) -> Tensor:
        """The heads' weights that make `truths` likeliest. They are positive, and near `usual`."""
        right = self.labels == np.array(truths[: len(self.labels)], dtype=object)[:, None]
        if self.other is not None:
            right[:, self.other] |= ~right.any(1)
        rows = right.any(1)
        known, wrong = Scores(self.labels[rows], self.table[rows]), torch.from_numpy(~right[rows])

        def loss(point: Tensor) -> Tensor:
            chances = known._log_probabilities(usual * point.exp()).masked_fill(wrong, IMPOSSIBLE)
            return point.square().sum() / 2 - chances.logsumexp(1).sum()

        return usual * minimize(loss, torch.zeros_like(usual)).exp()

    def options(self, weights: Tensor) -> list[Options]:
        top = self._log_probabilities(weights).topk(min(OPTIONS + 1, self.table.shape[1]))
        labels = np.take_along_axis(self.labels, top.indices.numpy(), axis=1)
        return list(map(_merged, labels, top.values.exp().tolist()))

    def _log_probabilities(self, weights: Tensor) -> Tensor:
        return (self.table @ weights).masked_fill(self._unused, IMPOSSIBLE).log_softmax(1)

    @cached_property
    def _unused(self) -> Tensor:
        return torch.from_numpy(self.labels == STATED)


def _merged(labels: Sequence[str], probabilities: Sequence[float]) -> Options:
    options: Options = {}
    for label, probability in zip(labels, probabilities, strict=True):
        if label not in (OTHER, STATED):
            options[label] = options.get(label, 1e-12) + probability
    return dict(sorted(options.items(), key=lambda option: -option[1]))


@dataclass(frozen=True)
class Calibration:
    """Platt's scaling, drawn towards no change when dev is small."""

    log_slope: float
    shift: float

    @classmethod
    def fit(cls, probabilities: Sequence[float], right: Sequence[bool]) -> Self:
        logits, outcomes = (
            torch.tensor(list(map(_logit, probabilities))).double(),
            torch.tensor(right).double(),
        )

        def loss(point: Tensor) -> Tensor:
            scaled = logits * point[0].exp() + point[1]
            misfit = binary_cross_entropy_with_logits(scaled, outcomes, reduction="sum")
            return misfit + 2 * point[0].square() + point[1].square() / 2

        return cls(*minimize(loss, torch.zeros(2).double()).tolist())

    def __call__(self, probability: float) -> float:
        return float(expit(_logit(probability) * math.exp(self.log_slope) + self.shift))


def threshold(
    confidences: Sequence[float], right: Sequence[bool], precision: float
) -> float | None:
    """The least confidence above which exact binomial tests show `precision`, if any.

    Cut-offs are tested in a fixed order, from strict to lax, until one fails, so that all the tests
    together have the risk of one. The first is the likeliest to pass, by the confidences.
    """
    if not confidences:
        return None
    order = np.argsort(confidences)[::-1]
    levels, errors = np.array(confidences)[order], np.cumsum(~np.array(right, bool)[order])
    sizes = np.flatnonzero(np.diff(levels, append=-1) < 0) + 1  # equal ones are accepted together
    allowed = binom.ppf(RISK + 1e-12, sizes, 1 - precision) - 1  # errors that still show it
    # A test is likeliest to pass at the least size that allows one more error.
    tested = (allowed >= 0) & ((np.diff(allowed, prepend=-1) > 0) | (sizes == len(levels)))
    if not tested.any():
        return None
    sizes, allowed = sizes[tested], allowed[tested]
    start, shown = poisson.cdf(allowed, np.cumsum(1 - levels)[sizes - 1]).argmax(), None
    for size, most in zip(sizes[start:], allowed[start:], strict=True):
        if errors[size - 1] > most:
            break
        shown = float(levels[size - 1])
    return shown


def _logit(probability: float) -> float:
    return math.log((probability + 1e-6) / (1 - probability + 1e-6))
