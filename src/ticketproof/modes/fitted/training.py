"""Fitting. Every choice rests on what heads say of dev tickets that they did not see."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch import Tensor
from torch.nn.functional import one_hot

from ticketproof.answer import Answer
from ticketproof.modes.base import Inputs
from ticketproof.modes.fitted import ENGLISH, MULTILINGUAL
from ticketproof.modes.fitted.encoders import Encode, Encoded, Encoders
from ticketproof.modes.fitted.heads import Heads
from ticketproof.modes.fitted.kernels import Shard
from ticketproof.modes.fitted.labels import labels_of, listed_labels
from ticketproof.modes.fitted.model import (
    REASONS,
    Calibrator,
    FittedModel,
    JointDecoder,
    LanguageModel,
)
from ticketproof.modes.fitted.novelty import Novelty, labelled_field, nearest_outside
from ticketproof.modes.fitted.replies import own_words
from ticketproof.modes.fitted.scores import Calibration, Options, threshold
from ticketproof.modes.fitted.targets import Target
from ticketproof.modes.fitted.validation import (
    Validation,
    field_notes,
    threshold_note,
    try_language_model,
)
from ticketproof.modes.fitted.words import number_language, readable
from ticketproof.modes.learned import text_key
from ticketproof.suite import Contract, Ticket

_PAIR_FOLDS = 5
_AT_ONCE = 256
_LOST_SHARE = 0.2
_NO_RULE_ACROSS_FIELDS = {"type", "properties", "required", "additionalProperties"}
_NO_RULE_ACROSS_FIELDS |= {"title", "description", "$schema", "$id", "$defs", "definitions"}

_SAMPLE = 500
# English prose is about half stop words; other languages share a few short ones with it.
_SURELY_ENGLISH = 0.35
_SURELY_NOT = 0.2


@dataclass(frozen=True)
class HeldOut:
    """The heads, and what they say of dev's first tickets without having seen them."""

    tickets: list[Ticket]  # dev without its copies, each with the text that is read
    rows: list[tuple[str, ...]]  # their labels
    own_words: bool
    encoder: str
    encoded: list[Encoded]
    heads: Heads
    validations: list[Validation]
    held_field: int | None
    best: Tensor  # [ticket, field]
    unseen: Tensor  # [ticket, class, head]: in `held_field`, had its label never been seen

    @classmethod
    def of(cls, dev: Sequence[Ticket], contract: Contract, encoders: Encoders) -> Self:
        trimmed = _values_survive(dev)
        read = (
            replace(t, text=own_words(readable(t.text)) if trimmed else readable(t.text))
            for t in reversed(dev)
        )
        # Copies would vouch for one another. The keys' order is as good as a shuffle.
        distinct = {text_key(ticket.text): ticket for ticket in read}
        tickets = [distinct[key] for key in sorted(distinct)]
        texts, rows = [t.text for t in tickets], [labels_of(t.expected, contract) for t in tickets]
        columns = list(zip(*rows, strict=True))
        encoder, language = choose_encoder(texts, columns, encoders)
        plans = [
            Target.plan(name, contract, texts, column, language)
            for name, column in zip(contract.fields, columns, strict=True)
        ]
        held = labelled_field(contract, columns)
        held = None if held is None or plans[held][0].finder else held
        heads, scored, unseen, encoded = Heads.fit(
            texts, columns, plans, contract, encoders(encoder), held
        )
        validations = list(map(Validation.of, heads.fields, scored.fields, columns))
        return cls(
            tickets, rows, trimmed, encoder, encoded, heads, validations, held, scored.best, unseen
        )


def train(
    dev: Sequence[Ticket],
    inputs: Inputs,
    live: Sequence[Ticket],
    encoders: Encoders,
    model: LanguageModel,
    askable: Sequence[str],
) -> FittedModel:
    """`live` sets the threshold, if given. The language model may be tried in the `askable`."""
    contract = inputs.contract
    held = HeldOut.of(dev, contract, encoders)
    tickets, rows, heads = held.tickets, held.rows, held.heads
    examples = [[t.text, contract.render(t.expected)] for t in tickets[: len(held.best)]]

    def ask(start: int, stop: int) -> list[Answer]:
        model.prepare()
        similarities = heads.kernels.similarities(held.encoded[start:stop])
        similarities.diagonal(start).zero_()  # no ticket is its own example
        return model.ask([text for text, _ in examples[start:stop]], similarities, examples)

    validations, trial_notes = try_language_model(held.validations, askable, contract, ask)
    listed = [listed_labels(name, contract) is not None for name in contract.fields]
    options = list(zip(*(validation.options for validation in validations), strict=False))
    calibrator, confidences, exact = _calibrate(options, rows, listed, contract)
    notes = [f"Fitted on {len(tickets):,} different dev tickets, with the encoder {held.encoder}."]
    held_out = f"Of {len(exact):,} held-out dev tickets, {sum(exact):,} are exact."
    novelty, confidences, exact = _as_if_live(held, contract, calibrator, confidences, exact)
    for index, column in enumerate(zip(*rows, strict=True)):
        nulled = novelty.nullable and novelty.field == index
        notes += field_notes(validations[index], column, contract, nulled)
    notes += [*trial_notes, held_out]
    if novelty.field is not None and not live:
        name = list(contract.fields)[novelty.field]
        notes.append(f"The threshold allows for {novelty.share:.0%} of tickets that fit no {name}.")
    needs_known = not contract.root.keys() <= _NO_RULE_ACROSS_FIELDS
    fitted = FittedModel(
        held.encoder,
        heads,
        [validation.field_weights for validation in validations],
        JointDecoder.of(rows, listed),
        calibrator,
        list({r: t.expected for r, t in zip(rows, tickets, strict=True)}.values()) * needs_known,
        examples if any(validation.field_weights.asks for validation in validations) else [],
        notes,
        novelty,
        held.own_words,
    )
    if live:
        confidences, exact = _on_live(fitted, live, contract, encoders(held.encoder), model)
        calibrator = replace(calibrator, live=(last := Calibration.fit(confidences, exact)))
        confidences = list(map(last, confidences))
        notes.append(f"The threshold rests on {len(live):,} tickets of calibration.jsonl.")
    least = threshold(confidences, exact, inputs.precision)
    notes.append(threshold_note(least, confidences, exact, inputs.precision))
    return replace(fitted, calibrator=replace(calibrator, threshold=least))


def _values_survive(dev: Sequence[Ticket]) -> bool:
    """False where labels are often read from signatures or quotes, as a sender's company is."""
    stated, lost = Counter[str](), Counter[str]()
    for ticket in dev[:: 1 + len(dev) // _SAMPLE]:
        whole = readable(ticket.text)
        for name, value in ticket.expected.items():
            if len(spelled := str(value)) > 2 and spelled in whole:
                stated[name] += 1
                lost[name] += spelled not in own_words(whole)
    enough = min(len(dev), _SAMPLE) / 4
    return not any(
        stated[name] >= enough and lost[name] > _LOST_SHARE * stated[name] for name in lost
    )


def _calibrate(
    options: Sequence[Sequence[Options]],
    rows: Sequence[Sequence[str]],
    listed: list[bool],
    contract: Contract,
) -> tuple[Calibrator, list[float], list[bool]]:
    """With each held-out ticket's confidence, and whether it is exact."""
    pairs = [
        JointDecoder.of((row for i, row in enumerate(rows) if i % _PAIR_FOLDS != fold), listed)
        for fold in range(_PAIR_FOLDS)
    ]
    chances, right = [], []
    for index, (own, truths) in enumerate(zip(options, rows, strict=False)):
        labels = pairs[index % _PAIR_FOLDS].choose(own)
        chances.append(list(map(dict.__getitem__, own, labels)))
        right.append(list(map(str.__eq__, labels, truths)))
    fields = list(map(Calibration.fit, zip(*chances, strict=True), zip(*right, strict=True)))
    scored = [name in contract.scored for name in contract.fields]
    products = [math.prod(compress(own, scored)) for own in chances]
    exact = [all(compress(own, scored)) for own in right]
    ticket = Calibration.fit(products, exact)
    return Calibrator(fields, ticket, None), list(map(ticket, products)), exact


def _as_if_live(
    held: HeldOut,
    contract: Contract,
    calibrator: Calibrator,
    confidences: list[float],
    exact: list[bool],
) -> tuple[Novelty, list[float], list[bool]]:
    """The held-out tickets that could be accepted, some as if their label were unseen."""
    novelty, nearest = Novelty.of(held.encoded)
    nearest, count = nearest[: len(exact)], len(exact)
    familiarity, sure, right = nearest, torch.tensor(confidences), torch.tensor(exact)
    if (field := held.held_field) is not None:
        labels = np.unique([row[field] for row in held.rows], return_inverse=True)[1]
        remote = nearest_outside(novelty.points, torch.from_numpy(labels))[:count]
        unseen = held.unseen[:count]
        familiarity, strange = nearest + held.best[:count, field], remote + unseen.mean(2).amax(1)
        novelty = novelty.taught(field, contract, familiarity, strange)
        # Only the kernels can leave a label out, so the other heads have no say here.
        weights = held.validations[field].field_weights.weights[: unseen.shape[2]]
        chances = (unseen @ weights).softmax(1).amax(1).tolist()
        stands_in = (torch.arange(count) * novelty.share) % 1 >= 1 - novelty.share
        nearest, familiarity = (
            remote.where(stands_in, nearest),
            strange.where(stands_in, familiarity),
        )
        sure = torch.tensor(list(map(calibrator.ticket, chances))).where(stands_in, sure)
        right &= ~stands_in
    known = torch.tensor([novelty.has_label(each, novelty.share) for each in familiarity.tolist()])
    usual = nearest >= novelty.least
    return novelty, (sure * known)[usual].tolist(), right[usual].tolist()


def _on_live(
    fitted: FittedModel,
    live: Sequence[Ticket],
    contract: Contract,
    encode: Encode,
    model: LanguageModel,
) -> tuple[list[float], list[bool]]:
    """The confidence of each live ticket that could be accepted, and whether it is exact."""
    if fitted.examples:
        model.prepare()
    confidences, exact = [], []
    for start in range(0, len(live), _AT_ONCE):
        batch = live[start : start + _AT_ONCE]
        answers = fitted.answer([ticket.text for ticket in batch], contract, encode, model)
        for ticket, answer in zip(batch, answers, strict=True):
            if (
                answer.confidence
                and answer.confidence.ticket
                and not set(REASONS) & set(answer.notes)
            ):
                value = contract.read(answer.raw).value
                confidences.append(answer.confidence.ticket)
                exact.append(
                    all(contract.same_field(n, value, ticket.expected) for n in contract.scored)
                )
    return confidences, exact


def choose_encoder(
    texts: Sequence[str], columns: Sequence[Sequence[str]], encoders: Encoders
) -> tuple[str, str]:
    """The encoder's name and the language's tag. Plain English loads no second encoder."""
    sample = texts[:_SAMPLE]
    words = re.findall(r"[^\W\d_]+", " ".join(sample).lower())
    english = sum(word in ENGLISH_STOP_WORDS for word in words) / max(1, len(words))
    if english >= _SURELY_ENGLISH:
        return ENGLISH, "en"
    codes = [np.unique(column[:_SAMPLE], return_inverse=True)[1] for column in columns]
    targets = torch.cat([one_hot(torch.from_numpy(each)) for each in codes], dim=1).float()

    def held_out_error(name: str) -> float:
        _, scores, _ = Shard.fit(encoders(name)(sample, False), targets)
        return float((scores.mean(2) - targets).square().sum())

    language = number_language(sample) if english < _SURELY_NOT else "en"
    return min(ENGLISH, MULTILINGUAL, key=held_out_error), language
