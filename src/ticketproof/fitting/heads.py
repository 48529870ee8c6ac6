"""All that is learned without a language model, and its ballots for each field."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor

from ticketproof.fitting.ballot import MENTIONS, Ballot
from ticketproof.fitting.encoders import Encoded
from ticketproof.fitting.kernels import HEADS, KernelHeads
from ticketproof.fitting.labels import allows
from ticketproof.fitting.targets import Target
from ticketproof.fitting.word_heads import Keywords, Reader, Spans, Words
from ticketproof.fitting.words import Mention, word_spans
from ticketproof.suite import Contract

MAX_READER_WORDS = 100_000  # readers learn from as many tickets as this allows
MAX_KEYWORD_WORK = 200_000  # words times classes; a dev beyond it does as well without keywords
Encode = Callable[[Sequence[str], bool], list[Encoded]]


@dataclass(frozen=True)
class FieldHeads:
    target: Target
    keywords: Keywords | None
    reader: Reader | None

    def usual_weights(self) -> dict[str, float]:
        """Each head's say, until dev shows better."""
        weights = dict.fromkeys(HEADS, 2.5)
        weights |= {"keywords": 0.4} if self.keywords else {}
        return weights | ({"reader": 0.7} if self.reader else {})

    def ballot(
        self, scores: Tensor, texts: Sequence[Encoded], words: Words | None, contract: Contract
    ) -> Ballot:
        keyed = self.keywords.scores(words) if self.keywords and words else None
        if not (self.reader and self.target.finder and words):
            return _ballot(self.target, scores, keyed, None)
        mentions = [self.target.finder.mentions(text.text) for text in texts]
        read = self.reader.scores(Spans.of(words, mentions))
        return _ballot(self.target, scores, keyed, _best(self.target, mentions, read, contract))


@dataclass(frozen=True)
class Heads:
    kernels: KernelHeads
    center: Tensor | None  # of the words' states, if any head reads them
    fields: list[FieldHeads]

    @classmethod
    def fit(
        cls,
        texts: Sequence[str],
        columns: Sequence[Sequence[str]],
        contract: Contract,
        language: str,
        encode: Encode,
    ) -> tuple[Self, list[Ballot], list[Encoded]]:
        """The heads, and for the first tickets the ballots of heads that did not see them."""
        plans = [
            Target.plan(name, contract, texts, truths, language)
            for name, truths in zip(contract.fields, columns, strict=True)
        ]
        sizes = list(accumulate(len(word_spans(text)) + 2 for text in texts))
        keyed = [sizes[-1] * len(target.classes) <= MAX_KEYWORD_WORK for target, _ in plans]
        worded = sum(size <= MAX_READER_WORDS for size in sizes)
        worded *= any(keyed) or any(target.finder for target, _ in plans)
        encoded = encode(texts[:worded], True) + encode(texts[worded:], False)
        kernels, held_out = _fit_kernels(encoded, plans, contract, encode)
        rows = encoded[: min(worded, len(held_out[0]))]
        center = (
            torch.cat([row.states for row in rows]).float().mean(0).nan_to_num() if rows else None
        )
        words = None if center is None else Words.of(rows, center)
        fields, ballots = [], []
        for (target, codes), truths, scores, wanted in zip(plans, columns, held_out, keyed, strict=False):
            keywords = reader = by_words = found = None
            if words and wanted:
                keywords, by_words = Keywords.fit(
                    words, torch.tensor(codes[: len(rows)]), len(target.classes)
                )
            if words and target.finder:
                mentions = [target.finder.mentions(row.text) for row in rows]
                reader, read = Reader.fit(words, mentions, truths[: len(rows)])
                found = _best(target, mentions, read, contract)
            fields.append(FieldHeads(target, keywords, reader))
            ballots.append(_ballot(target, scores[: len(rows) or None], by_words, found))
        return cls(kernels, center, fields), ballots, encoded

    def ballots(self, texts: Sequence[Encoded], contract: Contract) -> list[Ballot]:
        words = None if self.center is None else Words.of(texts, self.center)
        scores = self.kernels.scores(texts).split([len(f.target.classes) for f in self.fields], 1)
        return [
            f.ballot(s, texts, words, contract) for f, s in zip(self.fields, scores, strict=True)
        ]


def _fit_kernels(
    rows: list[Encoded], plans: list[tuple[Target, list[int]]], contract: Contract, encode: Encode
) -> tuple[KernelHeads, Sequence[Tensor]]:
    """One system for all fields: each has its columns, and its labels' descriptions as rows."""
    widths = [len(target.classes) for target, _ in plans]
    starts = list(accumulate(widths, initial=0))
    described = [
        (text, start + code)
        for (target, _), start in zip(plans, starts, strict=False)
        for text, code in target.descriptions(contract)
    ]
    targets = torch.zeros(len(rows) + len(described), sum(widths), dtype=torch.bool)
    for (_, codes), start in zip(plans, starts, strict=False):
        targets[range(len(rows)), [start + code for code in codes]] = True
    for row, (_, column) in enumerate(described, len(rows)):
        targets[row, column] = True
    extra = encode([text for text, _ in described], False)
    kernels, scores = KernelHeads.fit(rows + extra, targets, len(extra))
    return kernels, scores.split(widths, 1)


def _ballot(
    target: Target, scores: Tensor, keyed: Tensor | None, found: list[dict[str, float]] | None
) -> Ballot:
    scores = scores if keyed is None else torch.cat([scores, keyed[:, :, None]], dim=2)
    return Ballot.of(target.classes, scores, found)


def _best(
    target: Target, mentions: list[list[Mention]], scores: Tensor, contract: Contract
) -> list[dict[str, float]]:
    """For each ticket, its best mentions that the contract allows."""
    found = []
    for own, part in zip(mentions, scores.split(list(map(len, mentions))), strict=True):
        best: dict[str, float] = {}
        for score, (_, _, label) in sorted(zip(part.tolist(), own, strict=True), reverse=True):
            if label not in best and allows(target.name, label, contract):
                best[label] = score
                if len(best) == MENTIONS:
                    break
        found.append(best)
    return found
