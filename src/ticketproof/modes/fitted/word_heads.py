"""Linear heads on single words, for what a ticket's mean would dilute.

Each is fitted for all folds at once, and the mean of the folds answers new tickets.
"""

import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot, pad, softplus

from ticketproof.modes.fitted.encoders import Encoded
from ticketproof.modes.fitted.scores import logsumexp_by, minimize
from ticketproof.modes.fitted.words import Mention

FOLDS = 5
PENALTY = 0.003
_RARE = -6.0  # the log-odds that one word brings a tag, before anything is learned
_SHAPE_VECTORS = 0.3 * torch.eye(64)


@dataclass(frozen=True)
class Words:
    """The words of some texts, end to end, with a blank row before and after each text."""

    vectors: Tensor  # [row, feature]
    owners: Tensor  # [row]: the text
    starts: list[int]  # the row of each text's first word

    @classmethod
    def of(cls, texts: Sequence[Encoded], center: Tensor) -> Self:
        blocks = [pad(_vectors(text, center), (0, 0, 1, 1)) for text in texts]
        sizes = torch.tensor([len(block) for block in blocks])
        starts = sizes.cumsum(0) - sizes + 1
        return cls(torch.cat(blocks), torch.repeat_interleave(sizes), starts.tolist())


@dataclass(frozen=True)
class Keywords:
    """Scores a label by the words that most speak for it, such as a currency's sign."""

    weights: Tensor  # [feature + bias, label]
    independent: bool = False  # the labels are tags, and each has its own log-odds

    @classmethod
    def fit(cls, words: Words, marks: Tensor, tickets: int, tags: bool) -> tuple[Self, Tensor]:
        """`marks` is [text, label]. The texts after the `tickets` teach every fold."""
        texts, wanted = torch.arange(len(marks)), marks[:, None].float()

        def losses(weights: Tensor) -> Tensor:
            scores = cls(weights, tags).scores(words)
            return ((softplus(scores) if tags else 0) - scores * wanted).sum(2)

        weights = _fit_folds(losses, words, marks.shape[1], tickets)
        held_out = cls(weights, tags).scores(words)[texts, texts % FOLDS][:tickets]
        return cls(weights.mean(1), tags), held_out

    def scores(self, words: Words) -> Tensor:
        each = torch.tensordot(words.vectors, self.weights[:-1], 1)
        pooled = logsumexp_by(words.owners, each, len(words.starts)) + self.weights[-1]
        return pooled + _RARE if self.independent else pooled.log_softmax(-1)


@dataclass(frozen=True)
class Spans:
    """Mentions as rows of the few words that they touch."""

    vectors: Tensor
    owners: Tensor  # [mention]
    firsts: Tensor
    lasts: Tensor

    @classmethod
    def of(cls, words: Words, mentions: Sequence[Sequence[Mention]]) -> Self:
        pairs = zip(words.starts, mentions, strict=True)
        rows = [(start + first, start + last) for start, own in pairs for first, last, _ in own]
        firsts, lasts = torch.tensor(rows, dtype=torch.long).view(-1, 2).T
        used = torch.cat([firsts - 1, firsts, lasts, lasts + 1]).unique()
        places = torch.searchsorted(used, torch.stack([firsts, lasts]))
        return cls(words.vectors[used], words.owners[firsts], *places)


@dataclass(frozen=True)
class Reader:
    """Scores each mention as the field's value, against 0 for "none of them"."""

    weights: Tensor  # [feature + bias, role]: the word before, first, inside, last, after

    @classmethod
    def fit(
        cls, words: Words, mentions: Sequence[Sequence[Mention]], truths: Sequence[str]
    ) -> tuple[Self, Tensor]:
        spans, count = Spans.of(words, mentions), len(truths)
        pairs = zip(mentions, truths, strict=True)
        right = torch.tensor([m[2] == truth for own, truth in pairs for m in own], dtype=torch.bool)
        stated = spans.owners[right].bincount(minlength=count) > 0

        def losses(weights: Tensor) -> Tensor:
            scores = cls(weights).scores(spans)
            wanted = logsumexp_by(spans.owners[right], scores[right], count)
            return softplus(logsumexp_by(spans.owners, scores, count)) - wanted * stated[:, None]

        weights = _fit_folds(losses, words, 5, count)
        held_out = cls(weights).scores(spans).gather(1, spans.owners[:, None] % FOLDS)[:, 0]
        return cls(weights.mean(1)), held_out

    def scores(self, spans: Spans) -> Tensor:
        roles = torch.tensordot(spans.vectors, self.weights[:-1], 1)
        before, first, inside, last, after = roles.unbind(-1)
        totals = inside.double().cumsum(0)
        a, b = spans.firsts, spans.lasts
        within = (totals[b] - totals[a - 1]).float()
        # The three roles of a one-word mention would otherwise outweigh its neighbours.
        total: Tensor = before[a - 1] + 0.6 * (first[a] + within + last[b]) + after[b + 1]
        return total + self.weights[-1].sum(-1)


def _fit_folds(
    losses: Callable[[Tensor], Tensor], words: Words, outputs: int, tickets: int
) -> Tensor:
    """Weights [feature + bias, fold, output]. `losses` gives [text, fold]."""
    taught = 1 - one_hot(torch.arange(len(words.starts)) % FOLDS, FOLDS)
    taught[tickets:] = 1
    return minimize(
        lambda weights: (losses(weights) * taught).sum() + PENALTY / 2 * weights.square().sum(),
        torch.zeros(words.vectors.shape[1] + 1, FOLDS, outputs),
    )


def _vectors(text: Encoded, center: Tensor) -> Tensor:
    shapes = torch.tensor([_shape(text.text[a:b]) for a, b in text.words], dtype=torch.long)
    return torch.hstack([normalize(text.states - center), _SHAPE_VECTORS[shapes]])


def _shape(word: str) -> int:
    """The pattern of capitals and digits, which an uncased encoder does not see."""
    kinds = (
        "0" if c.isdigit() else "A" if c.isupper() else "a" if c.isalpha() else c for c in word
    )
    return zlib.crc32(re.sub(r"(.)\1+", r"\1", "".join(kinds)).encode()) % len(_SHAPE_VECTORS)
