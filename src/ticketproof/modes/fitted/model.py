"""What `fitted` has learned, and how it answers."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple, Self

from torch import Tensor

from ticketproof.answer import UNFAMILIAR, Answer, Confidence
from ticketproof.backends import Backend, Request
from ticketproof.modes.fitted.encoders import Encode
from ticketproof.modes.fitted.heads import Heads
from ticketproof.modes.fitted.labels import labels_of, nearest_fitting
from ticketproof.modes.fitted.novelty import Novelty
from ticketproof.modes.fitted.replies import own_words
from ticketproof.modes.fitted.scores import Calibration, Options, Scores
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
_PARTLY_READ = "a value may have been read only in part, or is ambiguous"
REASONS = (_CUT, _PARTLY_READ, UNFAMILIAR)  # for review, whatever the confidence


@dataclass(frozen=True)
class JointDecoder:
    rows: list[list[str]]  # dev's labels
    listed: list[bool]  # of a field that is not a list, it only counts whether it has a value

    @classmethod
    def of(cls, rows: Iterable[Sequence[str]], listed: list[bool]) -> Self:
        """Without the open fields' values, which are the customers' own."""
        return cls(
            [[x if listed[i] or x in EMPTY else OTHER for i, x in enumerate(r)] for r in rows],
            listed,
        )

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
    live: Calibration | None = None  # a last step, from calibration.jsonl


class Weighed(NamedTuple):
    """All that is known of a ticket before its answer is chosen."""

    text: str  # the part that was read
    options: Sequence[Options]  # for each field
    said: Answer | None  # by the language model
    barred: bool  # a reader's first choice breaks the contract
    nearest: float
    familiarity: float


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
    novelty: Novelty | None = None
    own_words: bool = False  # quoted replies and signatures are left out

    def answer(
        self, texts: Sequence[str], contract: Contract, encode: Encode, model: LanguageModel
    ) -> list[Answer]:
        weighed = self.weigh(texts, contract, encode, model)
        return [
            self._answer(each, len(text) > MAX_CHARACTERS, contract)
            for text, each in zip(texts, weighed, strict=True)
        ]

    def weigh(
        self, texts: Sequence[str], contract: Contract, encode: Encode, model: LanguageModel
    ) -> list[Weighed]:
        texts = [own_words(text) if self.own_words else text for text in map(readable, texts)]
        encoded = encode(texts, self.heads.center is not None)
        field_scores, best = self.heads.score(encoded, contract)
        said: Sequence[Answer | None] = [None] * len(texts)
        if self.examples:
            said = asked = model.ask(texts, self.heads.kernels.similarities(encoded), self.examples)
            votes = [votes_of(answer, contract) or [OTHER] * len(field_scores) for answer in asked]
            for index, column in enumerate(zip(*votes, strict=True)):
                if self.field_weights[index].asks and isinstance(
                    own := field_scores[index], Scores
                ):
                    field_scores[index] = own.with_votes(column)
        columns = [
            b.options(w.weights) for b, w in zip(field_scores, self.field_weights, strict=True)
        ]
        readers = [each.barred for each in field_scores if isinstance(each, Scores) and each.barred]
        barred = [any(reader[place] for reader in readers) for place in range(len(texts))]
        nearest = self.novelty.nearest(encoded) if self.novelty else best[:, 0]
        familiarity = nearest + best[:, (self.novelty and self.novelty.field) or 0]
        options = zip(*columns, strict=True)
        return list(
            map(Weighed, texts, options, said, barred, nearest.tolist(), familiarity.tolist())
        )

    def _answer(self, ticket: Weighed, cut: bool, contract: Contract) -> Answer:
        if (said := ticket.said) and not votes_of(said, contract):  # its failure is the ticket's
            doubt = Confidence(0.0, dict.fromkeys(contract.fields, 0.0), True, True)
            return replace(said, confidence=doubt, seconds=None)
        value = nearest_fitting(self.pairs.choose(ticket.options), self.known, contract)
        own = dict(zip(contract.fields, chances(value, ticket.options, contract), strict=True))
        calibrator, reasons = self.calibrator, [_CUT] * cut
        whole = calibrator.ticket(math.prod(own[name] for name in contract.scored))
        fields = {
            name: max(whole, each(own[name]))
            for name, each in zip(own, calibrator.fields, strict=True)
        }
        if ticket.barred or self._doubts(ticket.text, labels_of(value, contract)):
            reasons.append(_PARTLY_READ)
        if (novelty := self.novelty) and ticket.nearest < novelty.least:
            reasons.append(UNFAMILIAR)
        if novelty and novelty.field is not None:
            name, known = (
                list(own)[novelty.field],
                novelty.has_label(ticket.familiarity, novelty.share),
            )
            if novelty.fits_no_label(ticket.familiarity, fields[name]):
                reasons.append(UNFAMILIAR)
                if novelty.nullable and contract.fits(nulled := {**value, name: None}):
                    value, known = nulled, (1 - known) / fields[name]
            whole, fields[name] = whole * known, fields[name] * known
        whole = calibrator.live(whole) if calibrator.live else whole
        review = bool(reasons) or calibrator.threshold is None or whole < calibrator.threshold
        answer = replace(said or Answer("", "eos"), raw=contract.render(value), token_ids=None)
        confidence = Confidence(whole, {n: max(whole, p) for n, p in fields.items()}, True, review)
        notes = (*answer.notes, *dict.fromkeys(reasons))
        return replace(answer, confidence=confidence, notes=notes, seconds=None)

    def _doubts(self, text: str, labels: Sequence[str]) -> bool:
        finders = (field.target.finder for field in self.heads.fields)
        return any(f and f.doubts(text, label) for f, label in zip(finders, labels, strict=True))


def chances(
    value: Mapping[str, Any], options: Sequence[Options], contract: Contract
) -> list[float]:
    """The uncalibrated probability of each field of `value`."""
    return [o.get(label, 0.0) for label, o in zip(labels_of(value, contract), options, strict=True)]
