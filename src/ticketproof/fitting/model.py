"""What `fitted` has learned, and how it answers."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor

from ticketproof.answer import Answer, Confidence
from ticketproof.fitting.ballot import Options
from ticketproof.fitting.calibration import Calibration
from ticketproof.fitting.encoders import Encoder
from ticketproof.fitting.examples import LanguageModel, votes_of
from ticketproof.fitting.heads import Heads
from ticketproof.fitting.labels import labels_of, nearest_fitting
from ticketproof.fitting.pairs import Pairs
from ticketproof.fitting.targets import OTHER
from ticketproof.fitting.words import MAX_CHARACTERS, readable
from ticketproof.suite import Contract

_CUT = f"only the first {MAX_CHARACTERS:,} characters were read"


@dataclass(frozen=True)
class Weighing:
    """How one field is decided."""

    weights: Tensor
    asks: bool  # the language model has a vote, and the last weight


@dataclass(frozen=True)
class Trust:
    fields: list[Calibration]
    ticket: Calibration
    threshold: float | None


@dataclass(frozen=True)
class FittedModel:
    encoder: str
    heads: Heads
    weighings: list[Weighing]
    pairs: Pairs
    trust: Trust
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
                answers.append(replace(said, confidence=doubt))
                continue
            value = nearest_fitting(self.pairs.choose(options), self.known, contract)
            cut = len(text) > MAX_CHARACTERS
            confidence = self._confidence(chances(value, options, contract), contract, cut)
            answer = replace(said or Answer("", "eos"), raw=contract.render(value), token_ids=None)
            answers.append(
                replace(answer, confidence=confidence, notes=answer.notes + (_CUT,) * cut)
            )
        return answers

    def options(
        self, texts: Sequence[str], contract: Contract, encoder: Encoder, model: LanguageModel
    ) -> list[tuple[Sequence[Options], Answer | None]]:
        """For each text, the options of each field, and what the language model said."""
        encoded = encoder.encode(list(map(readable, texts)), self.heads.center is not None)
        ballots = self.heads.ballots(encoded, contract)
        said: Sequence[Answer | None] = [None] * len(texts)
        if self.examples:
            said = asked = model.ask(texts, self.heads.kernels.similarities(encoded), self.examples)
            votes = [votes_of(answer, contract) or [OTHER] * len(ballots) for answer in asked]
            for index, column in enumerate(zip(*votes, strict=True)):
                if self.weighings[index].asks:
                    ballots[index] = ballots[index].with_votes(column)
        columns = [b.options(w.weights) for b, w in zip(ballots, self.weighings, strict=True)]
        return list(zip(zip(*columns, strict=True), said, strict=True))

    def _confidence(self, own: list[float], contract: Contract, cut: bool) -> Confidence:
        trust = self.trust
        ticket = trust.ticket(math.prod(own))
        fields = [max(ticket, each(p)) for each, p in zip(trust.fields, own, strict=True)]
        review = cut or trust.threshold is None or ticket < trust.threshold
        return Confidence(ticket, dict(zip(contract.fields, fields, strict=True)), True, review)


def chances(
    value: Mapping[str, Any], options: Sequence[Options], contract: Contract
) -> list[float]:
    """The uncalibrated probability of each field of `value`."""
    return [o.get(label, 0.0) for label, o in zip(labels_of(value, contract), options, strict=True)]
