from dataclasses import replace

import pytest
from helpers.runs import LABEL, RIGHT, WRONG, make_run, moved_run

from ticketproof.answer import Answer
from ticketproof.metrics.comparison import Comparison
from ticketproof.reporting import wording
from ticketproof.reporting.report import Report
from ticketproof.suite import Contract, Ticket


@pytest.mark.parametrize(
    ("fixed", "broken", "sentence"),
    [
        (7, 4, "7 fixed, 4 broken: within noise (p = 0.55)"),
        (0, 5, "0 fixed, 5 broken: within noise (p = 0.062)"),
        (0, 6, "0 fixed, 6 broken: significantly worse (p = 0.031)"),
        (30, 2, "30 fixed, 2 broken: significantly better (p < 0.001)"),
        (0, 0, "no answer changed"),
    ],
)
def test_says_it_plainly(fixed, broken, sentence):
    assert wording.verdict(moved_run(fixed, broken, kept=3).against_baseline) == sentence


def test_tells_fixed_from_broken_from_merely_changed():
    before = make_run([WRONG, RIGHT, RIGHT, WRONG, WRONG, WRONG])
    after = make_run([RIGHT, "no", f" {RIGHT}", "no", Answer(WRONG, "length"), WRONG])
    comparison = Comparison(before, after)
    assert list(comparison.changes.values()) == ["fixed", "broken", *["changed"] * 3]
    parsed = comparison.shifts["json_valid"]
    assert (parsed.before, parsed.after, parsed.lost) == (1, 4 / 6, 2)
    assert comparison.shifts["exact"].difference == 0


def test_pairs_by_id_and_leaves_out_what_is_not_the_same_ticket():
    tickets = [Ticket(name, name, LABEL) for name in ("same", "text", "label", "gone")]
    edited = [
        Ticket("new", "new", LABEL),
        replace(tickets[2], expected=LABEL | {"product": "P03"}),
        replace(tickets[1], text="reworded"),
        replace(tickets[0], expected=dict(reversed(LABEL.items()))),
    ]
    comparison = Comparison(
        make_run([RIGHT] * 4, tickets=tickets), make_run(["no"] * 4, tickets=edited)
    )
    assert (comparison.changes, comparison.left_out) == ({"same": "broken"}, 4)
    assert "1 ticket compared, 4 left out" in wording.details(comparison)


def test_true_is_another_label_than_one():
    contract = Contract({"properties": {"a": {}}})
    one, true = (make_run(["{}"], contract=contract, labels=[{"a": a}]) for a in (1, True))
    assert wording.verdict(Comparison(one, true)) == "no ticket in common"
    assert Comparison(one, true).p_value == 1


def test_each_mode_meets_the_next_best_and_constrained_meets_free():
    right = {"free": 2, "constrained": 1, "fitted": 4, "tfidf": 3}
    runs = [make_run([RIGHT] * n + [WRONG] * (4 - n), mode) for mode, n in right.items()]
    pairs = [(c.after.mode, c.before.mode) for c in Report(runs, True).sections[0].comparisons]
    assert pairs == [("constrained", "free"), ("tfidf", "free"), ("fitted", "tfidf")]


def test_only_all_is_a_hundred_percent():
    shown = [wording.percent(count / 100_000) for count in (0, 1, 99_999, 100_000)]
    assert shown == ["0.0%", "<0.1%", ">99.9%", "100.0%"]
