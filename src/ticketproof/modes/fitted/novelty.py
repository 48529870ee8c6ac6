"""Knowing a ticket that is unlike any in dev, although dev has none of those to learn from.

Each label is held out whole in turn, so that its tickets stand in for those that fit no label.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from torch import Tensor

from ticketproof.modes.fitted.encoders import Encoded
from ticketproof.modes.fitted.labels import allows, listed_labels
from ticketproof.modes.fitted.targets import EMPTY
from ticketproof.suite import Contract

REMOTE_SHARE = 0.02  # of dev's own tickets are farther from the rest than `least`
# The share of live tickets that is taken to fit no label: by whether the contract has a null that
# dev never uses. A wrong null costs a right answer, so that choice takes a share of its own.
USUAL_SHARE, OPEN_SHARE, NULL_SHARE = 0.05, 1 / 3, 0.1
_FEWEST_LABELS = 5  # with fewer, a held-out label's tickets simply fall to another
_LEAST_AUC = 0.75
_AT_ONCE = 1024


def labelled_field(contract: Contract, columns: Sequence[Sequence[str]]) -> int | None:
    """The field with the most labels, of those that have no "none of them" in dev."""
    sizes = {
        index: sum(count > 1 for count in Counter(column).values())
        for index, (name, column) in enumerate(zip(contract.fields, columns, strict=True))
        if name in contract.scored
        and listed_labels(name, contract)
        and not set(EMPTY) & set(column)
    }
    best = max(sizes, key=sizes.__getitem__, default=None)
    return best if best is not None and sizes[best] >= _FEWEST_LABELS else None


@dataclass(frozen=True)
class Novelty:
    points: Tensor  # [dev ticket, width]
    least: float  # a ticket's cosine with the nearest of them, below which it is remote
    field: int | None = None  # whose best score, with that cosine, is a ticket's familiarity
    slope: float = 0.0  # from familiarity to the log-odds that a ticket has one of the labels
    shift: float = 0.0
    nullable: bool = False

    @classmethod
    def of(cls, rows: Sequence[Encoded]) -> tuple[Self, Tensor]:
        """With each dev ticket's cosine with the nearest other."""
        points = torch.stack([row.views[1] for row in rows])
        nearest = nearest_outside(points, torch.arange(len(points)))
        return cls(points, float(nearest.quantile(REMOTE_SHARE, interpolation="lower"))), nearest

    def taught(self, field: int, contract: Contract, known: Tensor, unseen: Tensor) -> "Novelty":
        """From dev's familiarities without each ticket, and without its whole label."""
        values, is_known = torch.cat([known, unseen]).numpy(), [1] * len(known) + [0] * len(unseen)
        if roc_auc_score(is_known, values) < _LEAST_AUC:
            return self
        odds = LogisticRegression(C=100).fit(values[:, None].astype(float), is_known)
        nullable = allows(list(contract.fields)[field], "null", contract)
        slope, shift = float(odds.coef_[0, 0]), float(odds.intercept_[0])
        return Novelty(self.points, self.least, field, slope, shift, nullable)

    @property
    def share(self) -> float:
        return 0.0 if self.field is None else OPEN_SHARE if self.nullable else USUAL_SHARE

    def nearest(self, rows: Sequence[Encoded]) -> Tensor:
        return (torch.stack([row.views[1] for row in rows]) @ self.points.T).amax(1)

    def has_label(self, familiarity: float, share: float) -> float:
        """The chance that some label fits, if `share` of all tickets fit none."""
        if self.field is None:
            return 1.0
        return float(expit(self.slope * familiarity + self.shift + math.log(1 / share - 1)))

    def fits_no_label(self, familiarity: float, chance: float) -> bool:
        """Whether that is likelier than the best label, which has this chance among the labels."""
        known = self.has_label(familiarity, NULL_SHARE)
        return 1 - known > known * chance


def nearest_outside(points: Tensor, groups: Tensor) -> Tensor:
    """For the first `len(groups)` points, the cosine with the nearest in another group."""
    points = points[: len(groups)]
    return torch.cat(
        [
            (part @ points.T).masked_fill_(own[:, None] == groups, -1).amax(1)
            for part, own in zip(points.split(_AT_ONCE), groups.split(_AT_ONCE), strict=True)
        ]
    )
