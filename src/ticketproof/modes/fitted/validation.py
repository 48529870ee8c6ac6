"""Each field on held-out tickets: its weights, the language model's vote, and notes on both."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.modes.fitted.heads import FieldHeads
from ticketproof.modes.fitted.labels import ABSENT, listed_labels
from ticketproof.modes.fitted.model import FieldWeights, votes_of
from ticketproof.modes.fitted.scores import RISK, Options, Scores
from ticketproof.modes.fitted.tags import TagScores
from ticketproof.modes.fitted.targets import OTHER
from ticketproof.suite import Contract
from ticketproof.text import some

GOOD_ENOUGH = 0.9  # a field that the heads get right this often does not try the model
TRIAL_TICKETS = 64
LEAST_GAIN = 1.64  # a one-sided sign test at 5%
CALIBRATION_TICKETS = 400  # asked in all, once the model has a vote
_USUAL_VOTE = 2.0


@dataclass(frozen=True)
class Validation:
    """A field's held-out scores, weighed."""

    heads: FieldHeads
    scores: Scores | TagScores
    truths: Sequence[str]
    field_weights: FieldWeights

    @classmethod
    def of(
        cls,
        heads: FieldHeads,
        scores: Scores | TagScores,
        truths: Sequence[str],
        asks: bool = False,
    ) -> Self:
        usual = torch.tensor([*heads.usual_weights(), *[_USUAL_VOTE] * asks])
        truths = truths[: len(scores)]
        weights = scores.weigh(truths, usual)
        return cls(heads, scores, truths, FieldWeights(weights, asks))

    def with_votes(self, votes: Sequence[str]) -> Self:
        assert isinstance(self.scores, Scores)
        return self.of(self.heads, self.scores.with_votes(votes), self.truths, asks=True)

    @cached_property
    def options(self) -> list[Options]:
        return self.scores.options(self.field_weights.weights)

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
        assert isinstance(self.scores, Scores)
        rows = zip(self.truths, self.scores.labels, strict=True)
        return sum(truth not in labels for truth, labels in rows) >= len(self.truths) / 4


def try_language_model(
    validations: list[Validation],
    askable: Sequence[str],
    contract: Contract,
    ask: Callable[[int, int], list[Answer]],
) -> tuple[list[Validation], list[str]]:
    """The validations, with votes where they help, and notes. `ask` takes a range of dev."""
    names, size = list(contract.fields), len(validations[0].truths)
    weak = [i for i, c in enumerate(validations) if sum(c.right) < GOOD_ENOUGH * size]
    if not (tried := [index for index in weak if names[index] in askable]):
        return validations, ["No field needs the language model."]

    def column(index: int) -> list[str]:
        return [votes[index] if (votes := votes_of(a, contract)) else OTHER for a in answers]

    answers = ask(0, min(size, TRIAL_TICKETS))
    if all(answer.error for answer in answers):
        raise TicketproofError(f"the language model answers no dev ticket: {answers[0].error}")
    kept, notes = [], []
    if any(
        validations[i].out_of_reach or validations[i].gain(column(i)) >= LEAST_GAIN for i in tried
    ):
        if size > len(answers):
            answers += ask(len(answers), min(size, CALIBRATION_TICKETS))
        votable = {i: c for i, c in enumerate(validations) if not c.heads.target.tags}
        kept = [i for i, c in votable.items() if c.out_of_reach or c.gain(column(i)) > 0]
    if dropped := [names[index] for index in tried if index not in kept]:
        notes.append(f"The language model was tried, and did not help: {', '.join(dropped)}.")
    if failures := sum(not votes_of(answer, contract) for answer in answers):
        notes.append(f"The language model failed on {failures} of {len(answers)} dev tickets.")
    return [c.with_votes(column(i)) if i in kept else c for i, c in enumerate(validations)], notes


def field_notes(
    validation: Validation, seen: Sequence[str], contract: Contract, nulled: bool
) -> Iterator[str]:
    """`seen` holds the field's labels in dev. `nulled`: it is null for a ticket that fits none."""
    target, right, asks = validation.heads.target, validation.right, validation.field_weights.asks
    methods = ["a classifier" + " for each tag" * bool(target.tags)]
    methods += ["a reader of the ticket's values"] * bool(validation.heads.reader)
    methods += ["the language model with examples"] * asks
    yield (
        f"{target.name}: {' and '.join(methods)}; "
        f"right on {sum(right):,} of {len(right):,} held-out dev tickets."
    )
    listed, in_dev, classes = listed_labels(target.name, contract) or [], set(seen), target.classes
    described = {classes[code] for code in target.descriptions(contract).values()}
    if lacking := [label for label in listed if label not in in_dev and label in described]:
        yield f"{target.name}: known only by name, since dev has no example: {some(lacking)}."
    learned = described | (in_dev if target.finder else in_dev.intersection(classes))
    learned |= {"null"} if nulled else set()
    if not asks and (lost := [label for label in listed if label not in learned | {ABSENT}]):
        unless = ", unless a ticket spells them out" * bool(target.finder)
        yield f"{target.name}: unreachable for want of dev tickets{unless}: {some(lost)}."


def threshold_note(
    least: float | None, confidences: Sequence[float], exact: Sequence[bool], precision: float
) -> str:
    wanted = f"{100 * precision:g}% precision"
    if least is None:
        needed = math.ceil(math.log(RISK) / math.log(precision))
        few = f" Showing it takes at least {needed:,} exact ones." * (sum(exact) < needed)
        return f"No threshold reaches {wanted}, so every ticket needs review.{few}"
    accepted = [right for c, right in zip(confidences, exact, strict=True) if c >= least]
    return (
        f"For {wanted}, a ticket needs review below a confidence of {least:.3f}: "
        f"that accepts {len(accepted):,} of them, and {sum(accepted):,} of those are exact."
    )
