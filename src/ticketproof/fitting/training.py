"""Fitting. Every choice rests on what heads say of dev tickets that they did not see."""

import math
from collections.abc import Mapping, Sequence

from ticketproof.answer import Answer
from ticketproof.fitting.ballot import Options
from ticketproof.fitting.calibration import Calibration, threshold
from ticketproof.fitting.encoders import Encode
from ticketproof.fitting.examples import LanguageModel
from ticketproof.fitting.folds import text_key
from ticketproof.fitting.heads import Heads
from ticketproof.fitting.labels import labels_of, listed_labels
from ticketproof.fitting.languages import choose_encoder
from ticketproof.fitting.model import FittedModel, Trust
from ticketproof.fitting.notes import field_notes, threshold_note
from ticketproof.fitting.pairs import Pairs
from ticketproof.fitting.selection import Contest, try_language_model
from ticketproof.fitting.targets import Target
from ticketproof.fitting.words import readable
from ticketproof.suite import Contract, Ticket

_PAIR_FOLDS = 5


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
    heads, ballots, encoded = Heads.fit(texts, columns, plans, contract, encoders[encoder])
    contests = list(map(Contest.of, heads.fields, ballots, columns))
    examples = [[t.text, contract.render(t.expected)] for t in tickets[: len(ballots[0].labels)]]

    def ask(start: int, stop: int) -> list[Answer]:
        model.prepare()
        similarities = heads.kernels.similarities(encoded[start:stop])
        similarities.diagonal(start).zero_()  # no ticket is its own example
        return model.ask([text for text, _ in examples[start:stop]], similarities, examples)

    contests, trial_notes = try_language_model(contests, askable, contract, ask)

    listed = [listed_labels(name, contract) is not None for name in contract.fields]
    options = list(zip(*(contest.options for contest in contests), strict=False))
    trust, note = _trust(options, rows, listed, precision)
    notes = [f"Fitted on {len(tickets):,} different dev tickets, with the encoder {encoder}."]
    for contest, column in zip(contests, columns, strict=True):
        notes += field_notes(contest, column, contract)
    return FittedModel(
        encoder,
        heads,
        [contest.weighing for contest in contests],
        Pairs(list(map(list, rows)), listed),
        trust,
        list({row: t.expected for row, t in zip(rows, tickets, strict=True)}.values()),
        examples if any(contest.weighing.asks for contest in contests) else [],
        [*notes, *trial_notes, note],
    )


def _trust(
    options: Sequence[Sequence[Options]],
    rows: Sequence[Sequence[str]],
    listed: list[bool],
    precision: float,
) -> tuple[Trust, str]:
    pairs = [
        Pairs([list(row) for i, row in enumerate(rows) if i % _PAIR_FOLDS != fold], listed)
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
    return Trust(fields, ticket, least), threshold_note(least, confidences, exact, precision)
