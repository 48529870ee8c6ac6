"""Fitting. Every choice rests on what heads say of dev tickets that they did not see."""

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch.nn.functional import one_hot

from ticketproof.answer import Answer
from ticketproof.modes.fitted import ENGLISH, MULTILINGUAL
from ticketproof.modes.fitted.encoders import Encode
from ticketproof.modes.fitted.heads import Heads
from ticketproof.modes.fitted.kernels import Shard
from ticketproof.modes.fitted.labels import labels_of, listed_labels
from ticketproof.modes.fitted.model import Calibrator, FittedModel, JointDecoder, LanguageModel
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

_SAMPLE = 500
# English prose is about half stop words; other languages share a few short ones with it.
_SURELY_ENGLISH = 0.35
_SURELY_NOT = 0.2


def train(
    dev: Sequence[Ticket],
    contract: Contract,
    precision: float,
    encoders: Mapping[str, Encode],
    model: LanguageModel,
    askable: Sequence[str],
) -> FittedModel:
    """`askable` names the fields for which the language model may be tried."""
    # Copies would vouch for one another. The keys' order is as good as a shuffle.
    distinct = {text_key(readable(ticket.text)): ticket for ticket in reversed(dev)}
    tickets = [distinct[key] for key in sorted(distinct)]
    texts = [readable(ticket.text) for ticket in tickets]
    rows = [labels_of(ticket.expected, contract) for ticket in tickets]
    columns = list(zip(*rows, strict=True))

    encoder, language = choose_encoder(texts, columns, encoders)
    plans = [
        Target.plan(name, contract, texts, column, language)
        for name, column in zip(contract.fields, columns, strict=True)
    ]
    heads, field_scores, encoded = Heads.fit(texts, columns, plans, contract, encoders[encoder])
    validations = list(map(Validation.of, heads.fields, field_scores, columns))
    examples = [
        [t.text, contract.render(t.expected)] for t in tickets[: len(field_scores[0].labels)]
    ]

    def ask(start: int, stop: int) -> list[Answer]:
        model.prepare()
        similarities = heads.kernels.similarities(encoded[start:stop])
        similarities.diagonal(start).zero_()  # no ticket is its own example
        return model.ask([text for text, _ in examples[start:stop]], similarities, examples)

    validations, trial_notes = try_language_model(validations, askable, contract, ask)

    listed = [listed_labels(name, contract) is not None for name in contract.fields]
    options = list(zip(*(validation.options for validation in validations), strict=False))
    calibrator, note = _calibrate(options, rows, listed, precision)
    notes = [f"Fitted on {len(tickets):,} different dev tickets, with the encoder {encoder}."]
    for validation, column in zip(validations, columns, strict=True):
        notes += field_notes(validation, column, contract)
    return FittedModel(
        encoder,
        heads,
        [validation.field_weights for validation in validations],
        JointDecoder(list(map(list, rows)), listed),
        calibrator,
        list({row: t.expected for row, t in zip(rows, tickets, strict=True)}.values()),
        examples if any(validation.field_weights.asks for validation in validations) else [],
        [*notes, *trial_notes, note],
    )


def _calibrate(
    options: Sequence[Sequence[Options]],
    rows: Sequence[Sequence[str]],
    listed: list[bool],
    precision: float,
) -> tuple[Calibrator, str]:
    pairs = [
        JointDecoder([list(row) for i, row in enumerate(rows) if i % _PAIR_FOLDS != fold], listed)
        for fold in range(_PAIR_FOLDS)
    ]
    chances, right = [], []
    for index, (own, truths) in enumerate(zip(options, rows, strict=False)):
        labels = pairs[index % _PAIR_FOLDS].choose(own)
        chances.append(list(map(dict.__getitem__, own, labels)))
        right.append(list(map(str.__eq__, labels, truths)))
    fields = list(map(Calibration.fit, zip(*chances, strict=True), zip(*right, strict=True)))
    products, exact = list(map(math.prod, chances)), list(map(all, right))
    ticket = Calibration.fit(products, exact)
    confidences = list(map(ticket, products))
    least = threshold(confidences, exact, precision)
    return Calibrator(fields, ticket, least), threshold_note(least, confidences, exact, precision)


def choose_encoder(
    texts: Sequence[str], columns: Sequence[Sequence[str]], encoders: Mapping[str, Encode]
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
        _, scores = Shard.fit(encoders[name](sample, False), targets)
        return float((scores.mean(2) - targets).square().sum())

    language = number_language(sample) if english < _SURELY_NOT else "en"
    return min(ENGLISH, MULTILINGUAL, key=held_out_error), language
