"""All that is learned without a language model, and its scores for each field."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

import torch
from torch import Tensor

from ticketproof.modes.fitted.encoders import Encode, Encoded
from ticketproof.modes.fitted.kernels import KERNELS, KernelHeads
from ticketproof.modes.fitted.labels import allows
from ticketproof.modes.fitted.scores import MENTIONS, Scores
from ticketproof.modes.fitted.targets import Target
from ticketproof.modes.fitted.word_heads import Keywords, Reader, Spans, Words
from ticketproof.modes.fitted.words import Mention, word_spans
from ticketproof.suite import Contract

MAX_READER_WORDS = 100_000  # readers learn from as many tickets as this allows
MAX_KEYWORD_WORK = 200_000  # words times classes; beyond it, the kernels do without keywords
UNSEEN_EMPHASIS = 3  # or a label that has only its description would never outweigh the others
Plan = tuple[Target, list[int]]  # a field, and the class of each dev ticket


@dataclass(frozen=True)
class FieldHeads:
    target: Target
    keywords: Keywords | None
    reader: Reader | None

    def usual_weights(self) -> list[float]:
        """Each head's say, until dev shows better."""
        return [2.5] * len(KERNELS) + [0.4] * bool(self.keywords) + [0.7] * bool(self.reader)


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
        plans: Sequence[Plan],
        contract: Contract,
        encode: Encode,
    ) -> tuple[Self, list[Scores], list[Encoded]]:
        """The heads and, for the first tickets, scores given without having seen them."""
        sizes = list(accumulate(len(word_spans(text)) + 2 for text in texts))
        keyed = [sizes[-1] * len(target.classes) <= MAX_KEYWORD_WORK for target, _ in plans]
        by_words = any(keyed) or any(target.finder for target, _ in plans)
        worded = sum(size <= MAX_READER_WORDS for size in sizes) if by_words else 0
        encoded = encode(texts[:worded], True) + encode(texts[worded:], False)
        kernels, held_out = _fit_kernels(encoded, plans, contract, encode)
        count = min(worded or len(texts), len(held_out[0]))
        encoded, center, words = encoded[:count], None, None
        if worded:
            center = torch.cat([row.states for row in encoded]).mean(0).float().nan_to_num()
            words = Words.of(encoded, center)

        fields, field_scores = [], []
        for index, (target, codes) in enumerate(plans):
            keywords, reader, found, scores = None, None, None, held_out[index][:count]
            if center is not None and keyed[index]:
                described = target.descriptions(contract)
                taught = Words.of(encoded + encode(list(described), True), center)
                classes = [*codes[:count], *described.values()]
                keywords, more = Keywords.fit(taught, classes, len(target.classes), count)
                scores = torch.dstack([scores, more])
            if words and target.finder:
                mentions = list(map(target.finder.mentions, texts[:count]))
                reader, read = Reader.fit(words, mentions, columns[index][:count])
                found = _best(target, mentions, read, contract)
            fields.append(FieldHeads(target, keywords, reader))
            field_scores.append(Scores.of(target.classes, scores, found))
        return cls(kernels, center, fields), field_scores, encoded

    def field_scores(self, texts: Sequence[Encoded], contract: Contract) -> list[Scores]:
        words = None if self.center is None else Words.of(texts, self.center)
        widths = [len(field.target.classes) for field in self.fields]
        columns = self.kernels.scores(texts).split(widths, dim=1)
        field_scores = []
        for field, scores in zip(self.fields, columns, strict=True):
            target, found = field.target, None
            if words and field.keywords:
                scores = torch.dstack([scores, field.keywords.scores(words)])
            if words and field.reader and target.finder:
                mentions = [target.finder.mentions(text.text) for text in texts]
                read = field.reader.scores(Spans.of(words, mentions))
                found = _best(target, mentions, read, contract)
            field_scores.append(Scores.of(target.classes, scores, found))
        return field_scores


def _fit_kernels(
    rows: list[Encoded], plans: Sequence[Plan], contract: Contract, encode: Encode
) -> tuple[KernelHeads, Sequence[Tensor]]:
    """One system for all fields: each has its columns, and its labels' descriptions as rows."""
    descriptions: list[str] = []
    blocks = []
    for target, codes in plans:
        described = target.descriptions(contract)
        descriptions += described
        one_hot = torch.eye(len(target.classes), dtype=torch.int8)
        emphasis = torch.where(one_hot[codes].any(0), 1, UNSEEN_EMPHASIS).to(torch.int8)
        blocks.append((one_hot[codes], one_hot[list(described.values())] * emphasis))
    of_tickets, of_descriptions = zip(*blocks, strict=True)
    targets = torch.cat([torch.hstack(of_tickets), torch.block_diag(*of_descriptions)])
    heads, scores = KernelHeads.fit(rows + encode(descriptions, False), targets, len(descriptions))
    return heads, scores.split([len(target.classes) for target, _ in plans], dim=1)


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
