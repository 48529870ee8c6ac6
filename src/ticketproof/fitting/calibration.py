"""From a model's own probability to how often it is right, and to a threshold."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import expit
from scipy.stats import binom
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from ticketproof.fitting.optimize import minimize

RISK = 0.05  # of an accepted set that only looks precise enough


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
    """The least confidence above which an exact binomial test shows `precision`, if any."""
    order = np.argsort(confidences)[::-1]
    levels, errors = np.array(confidences)[order], np.cumsum(~np.array(right)[order])
    shown = binom.cdf(errors, np.arange(1, len(order) + 1), 1 - precision) <= RISK
    shown[:-1] &= levels[:-1] > levels[1:]  # equal confidences are accepted together
    return float(levels[shown][-1]) if shown.any() else None


def _logit(probability: float) -> float:
    return math.log((probability + 1e-6) / (1 - probability + 1e-6))
