"""Each field's weights, and whether the language model earns a vote in it."""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.fitting.ballot import Ballot, Options
from ticketproof.fitting.examples import votes_of
from ticketproof.fitting.heads import FieldHeads
from ticketproof.fitting.model import Weighing
from ticketproof.fitting.targets import OTHER
from ticketproof.suite import Contract

GOOD_ENOUGH = 0.9  # a field that the heads get right this often does not try the model
TRIAL_TICKETS = 64
LEAST_GAIN = 1.64  # a one-sided sign test at 5%
CALIBRATION_TICKETS = 400  # asked in all, once the model has a vote
_USUAL_VOTE = 2.0


@dataclass(frozen=True)
class Contest:
    """A field's held-out ballot, weighed."""

    heads: FieldHeads
    ballot: Ballot
    truths: Sequence[str]
    weighing: Weighing

    @classmethod
    def of(
        cls, heads: FieldHeads, ballot: Ballot, truths: Sequence[str], asks: bool = False
    ) -> Self:
        usual = torch.tensor([*heads.usual_weights(), *[_USUAL_VOTE] * asks])
        truths = truths[: len(ballot.labels)]
        weights = ballot.weigh(truths, usual, heads.target.classes)
        return cls(heads, ballot, truths, Weighing(weights, asks))

    def with_votes(self, votes: Sequence[str]) -> Self:
        return self.of(self.heads, self.ballot.with_votes(votes), self.truths, asks=True)

    @cached_property
    def options(self) -> list[Options]:
        return self.ballot.options(self.weighing.weights)

    @cached_property
    def right(self) -> list[bool]:
        return [next(iter(o)) == truth for o, truth in zip(self.options, self.truths, strict=True)]

    def gain(self, votes: Sequence[str]) -> float:
        """What the votes fix less what they break, in standard deviations of mere luck."""
        changes = list(map(operator.sub, self.with_votes(votes).right, self.right))
        return float(sum(changes)) / math.sqrt(sum(map(abs, changes)) or 1)

    @cached_property
    def out_of_reach(self) -> bool:
        """Whether so many values are no candidate that only a language model can write them."""
        rows = zip(self.truths, self.ballot.labels, strict=True)
        return sum(truth not in labels for truth, labels in rows) >= len(self.truths) / 4


def try_language_model(
    contests: list[Contest],
    askable: Sequence[str],
    contract: Contract,
    ask: Callable[[int, int], list[Answer]],
) -> tuple[list[Contest], list[str]]:
    """The contests, with votes where they help, and notes. `ask` takes a range of dev."""
    names, size = list(contract.fields), len(contests[0].truths)
    weak = [i for i, c in enumerate(contests) if sum(c.right) < GOOD_ENOUGH * size]
    if not (tried := [index for index in weak if names[index] in askable]):
        return contests, ["No field needs the language model."]

    def column(index: int) -> list[str]:
        return [votes[index] if (votes := votes_of(a, contract)) else OTHER for a in answers]

    answers = ask(0, min(size, TRIAL_TICKETS))
    if all(answer.error for answer in answers):
        raise TicketproofError(f"the language model answers no dev ticket: {answers[0].error}")
    kept, notes = [], []
    if any(contests[i].out_of_reach or contests[i].gain(column(i)) >= LEAST_GAIN for i in tried):
        if size > len(answers):
            answers += ask(len(answers), min(size, CALIBRATION_TICKETS))
        kept = [i for i, c in enumerate(contests) if c.out_of_reach or c.gain(column(i)) > 0]
    if dropped := [names[index] for index in tried if index not in kept]:
        notes.append(f"The language model was tried, and did not help: {', '.join(dropped)}.")
    if failures := sum(not votes_of(answer, contract) for answer in answers):
        notes.append(f"The language model failed on {failures} of {len(answers)} dev tickets.")
    return [c.with_votes(column(i)) if i in kept else c for i, c in enumerate(contests)], notes
