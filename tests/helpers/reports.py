"""Seeded reports that between them fill every part of the page."""

import random
from dataclasses import replace

from helpers.contracts import contract_of
from helpers.runs import SUPPORT, make_run

from ticketproof.answer import Answer, Confidence
from ticketproof.metrics.gates import Gate
from ticketproof.metrics.run import Row
from ticketproof.reporting.report import Report
from ticketproof.suite import Ticket
from ticketproof.suite.folder import Options

ISSUES = contract_of(issue={"enum": [f"Problem with an account, kind {n}" for n in range(28)]})
TAGS = ["refund", "vip", "late", "broken", "invoice"]
TAGGED = contract_of(
    tags={"type": "array", "items": {"enum": TAGS}, "uniqueItems": True},
    amount={"type": ["integer", "null"]},
)


def _label(contract, dice):
    if contract is TAGGED:
        return {"tags": dice.sample(TAGS, dice.randrange(3)), "amount": dice.choice([None, 5, 80])}
    return {name: dice.choice(contract.values(name)) for name in contract.fields}


def drawn(contract, skill, seed, mode="constrained", size=40, sloppy=0, confident=False, **more):
    """A run that is right on about `skill` of the same tickets, and garbles `sloppy` of them."""
    labels, dice, tickets, answers = random.Random(0), random.Random(seed), [], []
    for number in range(size):
        columns = {"channel": labels.choice(["mail", "chat", "phone"])}
        text = f"My order {1000 + number} came late, and the invoice is wrong."
        tickets.append(Ticket(f"t{number}", text, expected := _label(contract, labels), columns))
        right = dice.random() < skill
        raw = contract.render(expected if right else _label(contract, dice))
        chance = dice.uniform(0.4, 1) if right else dice.uniform(0, 0.8)
        confidence = Confidence(chance, {}, True, chance < 0.6) if confident else None
        answer = Answer(raw, "eos", None, dice.random(), 80, 20, confidence=confidence)
        if dice.random() < sloppy:
            garbled = [replace(answer, raw=text) for text in (f"```\n{raw}\n```", "Sure!", "{}")]
            cut = replace(answer, raw=raw[:9], finish_reason="length")
            answer = dice.choice([*garbled, cut, Answer.failed("HTTP 500: overloaded")])
        answers.append(replace(answer, cached=number < 3))
    return make_run(answers, mode, contract, tickets=tickets, **more)


def _review():
    before, after = drawn(ISSUES, 0.9, 1, size=150), drawn(ISSUES, 0.6, 2, size=152, sloppy=0.1)
    first, *rest = after.rows[3:]
    reworded = Row.judged(replace(first.ticket, text="Reworded"), first.answer, ISSUES)
    gates = (Gate(None, "min", "exact", 0.8), Gate(None, "max", "errors", 0.5))
    facts = {"baseline": before, "base_gates": gates, "options": Options(gates=gates)}
    return Report([replace(after, rows=[reworded, *rest], suite_size=149, **facts)], True)


def _interrupted():
    run = drawn(SUPPORT, 0.7, 1)
    lost = [Row.judged(row.ticket, Answer.failed("not answered"), SUPPORT) for row in run.rows[25:]]
    return Report([replace(run, rows=[*run.rows[:25], *lost])], complete=False)


def _variants():
    names = ["granite-4.0-350m short", "granite-4.0-350m long", "smollm2-360m short"]
    names += ["smollm2-360m long", "smollm2-135m short"]
    runs = [drawn(SUPPORT, 0.8 - n / 8, n, sloppy=n / 20, variant=v) for n, v in enumerate(names)]
    return Report(runs, True)


SCENES = {
    "modes": lambda: Report(
        [drawn(SUPPORT, 0.4, 1, "free", sloppy=0.6), drawn(SUPPORT, 0.5, 2)], True
    ),
    "review": _review,
    "interrupted": _interrupted,
    "tags": lambda: Report(
        [drawn(TAGGED, 0.8, 1, "fitted", confident=True), drawn(TAGGED, 0.5, 2, "tfidf")], True
    ),
    "variants": _variants,
}
