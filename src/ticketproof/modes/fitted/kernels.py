"""Kernel ridge regression from whole tickets to labels. Leaving one out has a closed form."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import torch
from scipy.linalg.lapack import spotrf, strtri
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from ticketproof.errors import TicketproofError
from ticketproof.modes.fitted.encoders import Encoded
from ticketproof.modes.fitted.tfidf import Ngrams

# Each head's kernel is exp(-distances · weights), over the middle layer, the last, and the n-grams.
KERNELS = ((0.0, 1.0, 1.0), (0.3, 0.7, 0.0))
RIDGE = 0.05
SHARD_SIZE = 12_000  # solving is cubic, so a larger dev is solved in parts, which are averaged
_QUERIES_AT_ONCE = 128


@dataclass(frozen=True)
class Support:
    """The texts that new ones are compared with."""

    center: Tensor  # [2, 1, width]
    views: Tensor  # [2, text, width]
    ngrams: Ngrams
    sparse: list[Tensor]  # the texts' n-grams: columns, row starts, values

    @classmethod
    def of(cls, rows: Sequence[Encoded]) -> Self:
        views = torch.stack([row.views for row in rows], dim=1)
        center = views.mean(1, keepdim=True)
        texts = [row.text for row in rows]
        ngrams = Ngrams.fit(texts)
        matrix = ngrams.vectors(texts)
        sparse = list(map(torch.from_numpy, (matrix.indices, matrix.indptr[:-1], matrix.data)))
        return cls(center, normalize(views - center, dim=2), ngrams, sparse)

    def kernels(self, queries: Sequence[Encoded]) -> Iterator[Tensor]:
        """[head, query, text], for a few queries at a time."""
        columns, starts, values = self.sparse
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            rows = queries[start : start + _QUERIES_AT_ONCE]
            views = normalize(torch.stack([row.views for row in rows], dim=1) - self.center, dim=2)
            table = self.ngrams.vectors([row.text for row in rows]).T.toarray(order="C")
            # A sparse product, many times quicker than scipy's.
            shared = embedding_bag(
                columns, torch.from_numpy(table), starts, mode="sum", per_sample_weights=values
            )
            cosines = torch.cat([views @ self.views.mT, shared.T[None]])
            yield torch.tensordot(torch.tensor(KERNELS), cosines.sub_(1), 1).exp_()


@dataclass(frozen=True)
class Shard:
    support: Support
    coefficients: Tensor  # [head, text, label]

    @classmethod
    def fit(
        cls,
        rows: Sequence[Encoded],
        targets: Tensor,
        groups: Tensor | None = None,
        ridge: float = RIDGE,
    ) -> tuple[Self, Tensor, Tensor]:
        """With each text's scores without itself, and without its whole group, if it has one."""
        support = Support.of(rows)
        grams = torch.empty(len(KERNELS), len(rows), len(rows))
        parts = grams.split(_QUERIES_AT_ONCE, dim=1)
        for part, kernels in zip(parts, support.kernels(rows), strict=True):
            part.copy_(kernels)
        coefficients, held_out, unseen = [], [], []
        members = [] if groups is None else [groups == g for g in groups[groups >= 0].unique()]
        for gram in grams:
            gram.diagonal().add_(ridge)
            root = _inverse_root(gram)
            coefficients.append(root.T @ (root @ targets))
            held_out.append(targets - coefficients[-1] / root.norm(dim=0).square()[:, None])
            unseen.append(held_out[-1].clone())
            for own in (mask.nonzero()[:, 0] for mask in members):
                block = (columns := root.T[own]) @ columns.T
                unseen[-1][own] = targets[own] - torch.linalg.solve(block, coefficients[-1][own])
        return cls(support, torch.stack(coefficients)), torch.dstack(held_out), torch.dstack(unseen)

    def scores(self, queries: Sequence[Encoded]) -> Tensor:
        parts = [kernels @ self.coefficients for kernels in self.support.kernels(queries)]
        return torch.cat(parts, dim=1).permute(1, 2, 0)


def _inverse_root(gram: Tensor) -> Tensor:
    """In place, the inverse of the Cholesky factor: half the work of the whole inverse."""
    factor, failure = spotrf(gram.numpy().T, lower=True, overwrite_a=True)
    if failure:
        raise TicketproofError("the encoder's vectors are not numbers; try the dtype float32")
    return torch.from_numpy(strtri(factor, lower=True, overwrite_c=True)[0])


@dataclass(frozen=True)
class KernelHeads:
    shards: list[Shard]

    @classmethod
    def fit(
        cls, rows: Sequence[Encoded], targets: Tensor, names: int, groups: Tensor
    ) -> tuple[Self, Tensor, Tensor]:
        """The heads, and the first shard's tickets' scores: without each, and without its group.

        The last `names` rows are the labels' names, which every shard learns.
        """
        tickets, extra = torch.arange(len(rows)).split([len(rows) - names, names])
        parts = tickets.tensor_split(-(-len(tickets) // SHARD_SIZE))
        shards: list[Shard] = []
        scores, unseen = [], []
        for part in parts:
            chosen = torch.cat([part, extra])
            texts, grouped = [rows[i] for i in chosen.tolist()], None if shards else groups[chosen]
            shard, own, without = Shard.fit(texts, targets[chosen].float(), grouped)
            scores.append(shard.scores(rows[: len(parts[0])]) if shards else own[: len(part)])
            unseen += [] if shards else [without[: len(part)]]
            shards.append(shard)
        return cls(shards), torch.stack(scores).mean(0), unseen[0]

    def scores(self, queries: Sequence[Encoded]) -> Tensor:
        """[query, label, head]: near 1 for the right label, and near 0 for the others."""
        return torch.stack([shard.scores(queries) for shard in self.shards]).mean(0)

    def similarities(self, queries: Sequence[Encoded]) -> Tensor:
        """[query, text], over the first shard."""
        return torch.cat([kernels[0] for kernels in self.shards[0].support.kernels(queries)])
