"""What `fitted` has learned, and how it answers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any

from torch import Tensor

from ticketproof.answer import Answer, Confidence
from ticketproof.backends import Backend, Request
from ticketproof.modes.fitted.encoders import Encoder
from ticketproof.modes.fitted.heads import Heads
from ticketproof.modes.fitted.labels import labels_of, nearest_fitting
from ticketproof.modes.fitted.scores import Calibration, Options
from ticketproof.modes.fitted.targets import EMPTY, OTHER
from ticketproof.modes.fitted.words import MAX_CHARACTERS, readable
from ticketproof.suite import Contract

SMOOTHING = 0.25
STRENGTH = 0.6
_BEAM = 8
_HOPELESS = 0.02  # as a share of the likeliest option's probability

EXAMPLES = 8
MAX_EXAMPLE_CHARACTERS = 4000  # of all the examples of a ticket together

_CUT = f"only the first {MAX_CHARACTERS:,} characters were read"


@dataclass(frozen=True)
class JointDecoder:
    rows: list[list[str]]  # dev's labels
    listed: list[bool]  # of a field that is not a list, it only counts whether it has a value

    def choose(self, options: Sequence[Options]) -> tuple[str, ...]:
        """The labels of the likeliest whole answer."""
        beam: list[tuple[float, tuple[str, ...]]] = [(0.0, ())]
        for choices in options:
            least = _HOPELESS * max(choices.values())
            longer = [
                (
                    score + math.log(probability) + STRENGTH * self._fit(labels, label),
                    (*labels, label),
                )
                for score, labels in beam
                for label, probability in choices.items()
                if probability >= least
            ]
            beam = sorted(longer, reverse=True)[:_BEAM]
        return beam[0][1]

    def _fit(self, earlier: Sequence[str], label: str) -> float:
        """Below 0 as far as `label` comes with the earlier ones less often than by chance."""
        *others, new = self._kinds([*earlier, label])
        total, counts = 0.0, self._counts
        for other in others:
            by_chance = counts[other] * counts[new] / max(1, len(self.rows))
            total += min(0, math.log((counts[other, new] + SMOOTHING) / (by_chance + SMOOTHING)))
        return total

    def _kinds(self, labels: Sequence[str]) -> list[tuple[int, str | None]]:
        return [(i, x if self.listed[i] or x in EMPTY else None) for i, x in enumerate(labels)]

    @cached_property
    def _counts(self) -> Counter[object]:
        counts: Counter[object] = Counter()
        for kinds in map(self._kinds, self.rows):
            counts.update([*kinds, *combinations(kinds, 2)])
        return counts


@dataclass(frozen=True)
class LanguageModel:
    backend: Backend
    blank: Request  # all but the ticket and the examples

    def ask(
        self, texts: Sequence[str], similarities: Tensor, examples: Sequence[Sequence[str]]
    ) -> list[Answer]:
        """`similarities` is [text, example]; an example at 0 is never shown."""
        requests = [
            replace(self.blank, text=text, examples=_nearest(row, examples))
            for text, row in zip(texts, similarities[:, : len(examples)], strict=True)
        ]
        size = self.backend.batch_size()
        batches = (requests[start : start + size] for start in range(0, len(requests), size))
        return [answer for batch in batches for answer in self.backend.answer(batch)]

    def prepare(self) -> None:
        self.backend.prepare(self.blank)


def votes_of(answer: Answer, contract: Contract) -> tuple[str, ...] | None:
    """The labels of an answer that is whole and fits the contract."""
    return (
        None if answer.problem(contract) else labels_of(contract.read(answer.raw).value, contract)
    )


def _nearest(
    similarities: Tensor, examples: Sequence[Sequence[str]]
) -> tuple[tuple[str, str], ...]:
    """The nearest comes last, next to the ticket."""
    chosen, room = [], MAX_EXAMPLE_CHARACTERS
    for index in similarities.topk(min(EXAMPLES, int(similarities.count_nonzero()))).indices:
        text, answer = examples[index]
        if (size := len(text) + len(answer)) <= room:
            chosen.append((text, answer))
            room -= size
    return tuple(reversed(chosen))


@dataclass(frozen=True)
class FieldWeights:
    """How one field is decided."""

    weights: Tensor
    asks: bool  # the language model has a vote, and the last weight


@dataclass(frozen=True)
class Calibrator:
    fields: list[Calibration]
    ticket: Calibration
    threshold: float | None


@dataclass(frozen=True)
class FittedModel:
    encoder: str
    heads: Heads
    field_weights: list[FieldWeights]
    pairs: JointDecoder
    calibrator: Calibrator
    known: list[Mapping[str, Any]]  # dev's different answers
    examples: list[list[str]]  # for the language model, if any field asks it
    notes: list[str]

    def answer(
        self, texts: Sequence[str], contract: Contract, encoder: Encoder, model: LanguageModel
    ) -> list[Answer]:
        answers, weighed = [], self.options(texts, contract, encoder, model)
        for text, (options, said) in zip(texts, weighed, strict=True):
            if said and not votes_of(said, contract):  # its failure is the ticket's, as it is
                doubt = Confidence(0.0, dict.fromkeys(contract.fields, 0.0), True, True)
                answers.append(replace(said, confidence=doubt, seconds=None))
                continue
            value = nearest_fitting(self.pairs.choose(options), self.known, contract)
            cut = len(text) > MAX_CHARACTERS
            confidence = self._confidence(chances(value, options, contract), contract, cut)
            answer = replace(
                said or Answer("", "eos"), raw=contract.render(value), token_ids=None, seconds=None
            )
            answers.append(
                replace(answer, confidence=confidence, notes=answer.notes + (_CUT,) * cut)
            )
        return answers

    def options(
        self, texts: Sequence[str], contract: Contract, encoder: Encoder, model: LanguageModel
    ) -> list[tuple[Sequence[Options], Answer | None]]:
        """For each text, the options of each field, and what the language model said."""
        encoded = encoder.encode(list(map(readable, texts)), self.heads.center is not None)
        field_scores = self.heads.field_scores(encoded, contract)
        said: Sequence[Answer | None] = [None] * len(texts)
        if self.examples:
            said = asked = model.ask(texts, self.heads.kernels.similarities(encoded), self.examples)
            votes = [votes_of(answer, contract) or [OTHER] * len(field_scores) for answer in asked]
            for index, column in enumerate(zip(*votes, strict=True)):
                if self.field_weights[index].asks:
                    field_scores[index] = field_scores[index].with_votes(column)
        columns = [
            b.options(w.weights) for b, w in zip(field_scores, self.field_weights, strict=True)
        ]
        return list(zip(zip(*columns, strict=True), said, strict=True))

    def _confidence(self, own: list[float], contract: Contract, cut: bool) -> Confidence:
        calibrator = self.calibrator
        ticket = calibrator.ticket(math.prod(own))
        fields = [max(ticket, each(p)) for each, p in zip(calibrator.fields, own, strict=True)]
        review = cut or calibrator.threshold is None or ticket < calibrator.threshold
        return Confidence(ticket, dict(zip(contract.fields, fields, strict=True)), True, review)


def chances(
    value: Mapping[str, Any], options: Sequence[Options], contract: Contract
) -> list[float]:
    """The uncalibrated probability of each field of `value`."""
    return [o.get(label, 0.0) for label, o in zip(labels_of(value, contract), options, strict=True)]
