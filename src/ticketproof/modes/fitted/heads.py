"""All that is learned without a language model, and its scores for each field."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ticketproof.modes.fitted.encoders import Encode, Encoded
from ticketproof.modes.fitted.kernels import KERNELS, KernelHeads
from ticketproof.modes.fitted.labels import allows
from ticketproof.modes.fitted.scores import MENTIONS, Found, Scores
from ticketproof.modes.fitted.tags import TagScores
from ticketproof.modes.fitted.targets import Target
from ticketproof.modes.fitted.word_heads import Keywords, Reader, Spans, Words
from ticketproof.modes.fitted.words import Mention, word_spans
from ticketproof.suite import Contract

MAX_READER_WORDS = 100_000  # readers learn from as many tickets as this allows
MAX_KEYWORD_WORK = 200_000  # words times classes; beyond it, the kernels do without keywords
UNSEEN_EMPHASIS = 3  # or a label that has only its description would never outweigh the others
MAX_TAG_WORK = 2_000_000  # the same for tags, which a ticket's mean dilutes most
Plan = tuple[Target, Tensor]  # a field, and the classes of each dev ticket: [ticket, class]


@dataclass(frozen=True)
class FieldHeads:
    target: Target
    keywords: Keywords | None
    reader: Reader | None

    def usual_weights(self) -> list[float]:
        """Each head's say, until dev shows better."""
        return [2.5] * len(KERNELS) + [0.4] * bool(self.keywords) + [0.7] * bool(self.reader)


class Scored(NamedTuple):
    """What the heads say of some texts."""

    fields: list[Scores | TagScores]
    best: Tensor  # [text, field]: the kernels' score for their first choice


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
        held_field: int | None,
    ) -> tuple[Self, Scored, Tensor, list[Encoded]]:
        """The heads, what they say of dev's first tickets without having seen them, the kernels'
        scores in `held_field` without having seen their labels at all, and dev as encoded."""
        sizes = list(accumulate(len(word_spans(text)) + 2 for text in texts))
        keyed = [
            sizes[-1] * len(target.classes) <= (MAX_TAG_WORK if target.tags else MAX_KEYWORD_WORK)
            for target, _ in plans
        ]
        by_words = any(keyed) or any(target.finder for target, _ in plans)
        worded = sum(size <= MAX_READER_WORDS for size in sizes) if by_words else 0
        encoded = encode(texts[:worded], True) + encode(texts[worded:], False)
        kernels, held_out, unseen = _fit_kernels(encoded, plans, contract, encode, held_field)
        count = min(worded or len(texts), len(held_out[0]))
        first, center, words = encoded[:count], None, None
        if worded:
            center = torch.cat([row.states for row in first]).mean(0).float().nan_to_num()
            words = Words.of(first, center)

        fields, field_scores = [], []
        for index, (target, marks) in enumerate(plans):
            keywords, reader, found, scores = None, None, None, held_out[index][:count]
            if center is not None and keyed[index]:
                described = target.descriptions(contract)
                taught = Words.of(first + encode(list(described), True), center)
                wanted = torch.cat([marks[:count], _marks(described, target)])
                keywords, more = Keywords.fit(taught, wanted, count, bool(target.tags))
                scores = torch.dstack([scores, more])
            if words and target.finder:
                mentions = list(map(target.finder.mentions, texts[:count]))
                reader, read = Reader.fit(words, mentions, columns[index][:count])
                found = _best(target, mentions, read, contract)
            fields.append(FieldHeads(target, keywords, reader))
            field_scores.append(_scores(target, scores, found))
        known = Scored(field_scores, _best_scores(held_out)[:count])
        return cls(kernels, center, fields), known, unseen[held_field or 0][:count], encoded

    def score(self, texts: Sequence[Encoded], contract: Contract) -> Scored:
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
            field_scores.append(_scores(target, scores, found))
        return Scored(field_scores, _best_scores(columns))


def _scores(target: Target, scores: Tensor, found: list[Found] | None) -> Scores | TagScores:
    return (
        TagScores(target.tags, scores) if target.tags else Scores.of(target.classes, scores, found)
    )


def _best_scores(columns: Sequence[Tensor]) -> Tensor:
    return torch.stack([scores.mean(2).amax(1) for scores in columns], dim=1)


def _marks(described: dict[str, int], target: Target) -> Tensor:
    marks = torch.zeros(len(described), len(target.classes), dtype=torch.int8)
    marks[range(len(described)), list(described.values())] = 1
    return marks


def _fit_kernels(
    rows: list[Encoded], plans: Sequence[Plan], contract: Contract, encode: Encode, held: int | None
) -> tuple[KernelHeads, Sequence[Tensor], Sequence[Tensor]]:
    """One system for all fields: each has its columns, and its labels' descriptions as rows."""
    descriptions: list[str] = []
    blocks = []
    for target, marks in plans:
        descriptions += (described := target.descriptions(contract))
        emphasis = torch.where(marks.any(0).bool(), 1, UNSEEN_EMPHASIS).to(torch.int8)
        blocks.append((marks, _marks(described, target) * emphasis))
    of_tickets, of_descriptions = zip(*blocks, strict=True)
    targets = torch.cat([torch.hstack(of_tickets), torch.block_diag(*of_descriptions)])
    widths, groups = [len(target.classes) for target, _ in plans], torch.full([len(targets)], -1)
    if held is not None:
        own = targets.split(widths, dim=1)[held]
        groups = torch.where(own.any(1).bool(), own.argmax(1), groups)
    rows = rows + encode(descriptions, False)
    heads, held_out, unseen = KernelHeads.fit(rows, targets, len(descriptions), groups)
    return heads, held_out.split(widths, dim=1), unseen.split(widths, dim=1)


def _best(
    target: Target, mentions: list[list[Mention]], scores: Tensor, contract: Contract
) -> list[Found]:
    """For each ticket, its best mentions that the contract allows."""
    found = []
    for own, part in zip(mentions, scores.split(list(map(len, mentions))), strict=True):
        best: dict[str, float] = {}
        barred = False
        for score, (_, _, label) in sorted(zip(part.tolist(), own, strict=True), reverse=True):
            if label not in best and allows(target.name, label, contract):
                best[label] = score
                if len(best) == MENTIONS:
                    break
            barred |= not best and score > 0
        found.append(Found(best, barred))
    return found
