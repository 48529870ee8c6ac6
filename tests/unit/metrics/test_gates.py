from dataclasses import replace

import pytest
from helpers.runs import LABEL, RIGHT, WRONG, make_run, moved_run, write_suite

from ticketproof.answer import Answer, Confidence
from ticketproof.reporting.report import Report
from ticketproof.suite import Ticket, load_suite


@pytest.fixture
def gated(tmp_path):
    def report(gates, *runs, complete=True, partial=False):
        options = load_suite(write_suite(tmp_path, options=gates)).options
        return Report([replace(run, options=options) for run in runs], complete, partial=partial)

    return report


def statuses(report):
    return [gate.status for gate in report.gates]


@pytest.mark.parametrize(
    ("gate", "status"),
    [
        ("min.exact = 0.7", "passed"),
        ("min.exact = 0.701", "failed"),
        ("min.schema_valid = 1", "passed"),
        ("min.fields = 0.9", "passed"),
        ("min.fields.category = 1", "passed"),
        ("min.ungated_fields.product = 0.8", "failed"),
        ("max.errors = 0", "passed"),
        ("max.exact = 0.5", "failed"),
    ],
)
def test_floors_and_ceilings(gated, gate, status):
    assert statuses(gated(f"[gates]\n{gate}", make_run([RIGHT] * 7 + [WRONG] * 3))) == [status]


def test_a_failed_gate_names_itself_and_holds_only_its_mode(gated):
    runs = make_run(["no"] * 2, "free"), make_run([RIGHT, WRONG])
    assert gated("[gates.constrained]\nmin.exact = 0.6", *runs).failed_gates == [
        "desk constrained, min.exact = 0.6: 50.0% (1/2) is below the floor"
    ]
    assert statuses(gated("[gates]\nmin.exact = 0.5", *runs)) == ["failed", "passed"]


def test_gates_on_confidence_and_latency(gated):
    answer = Answer(RIGHT, "eos", seconds=0.2, confidence=Confidence(0.9, {}, True, False))
    gates = "[gates]\nmin.precision = 0.95\nmax.calibration_error = 0.03\nmax.latency_p95 = 0.5"
    assert statuses(gated(gates, make_run([answer]))) == ["passed", "failed", "passed"]
    assert statuses(gated(gates, make_run([RIGHT]))) == ["failed"] * 3
    mostly_cached = make_run([answer, replace(answer, cached=True)])
    assert "cached answers have no timings" in gated(gates, mostly_cached).failed_gates[-1]


@pytest.mark.parametrize(
    ("fixed", "broken", "status"), [(4, 7, "passed"), (20, 0, "passed"), (1, 9, "failed")]
)
def test_not_significantly_worse(gated, fixed, broken, status):
    assert statuses(gated("gates.not_worse = true", moved_run(fixed, broken))) == [status]


def test_not_worse_on_chosen_figures(gated):
    gates = 'gates.not_worse = ["fields.category", "fields.product"]'
    assert statuses(gated(gates, moved_run(0, 9))) == ["passed", "failed"]


def test_rewording_every_ticket_does_not_pass_not_worse(gated):
    baseline = make_run([RIGHT], tickets=[Ticket("t0", "other words", LABEL)])
    report = gated("gates.not_worse = true", make_run([WRONG], baseline=baseline))
    assert "no ticket can be compared" in report.failed_gates[0]


@pytest.mark.parametrize("gate", ["gates.min.exact = 0.5", "gates.not_worse = true"])
def test_leaving_tickets_out_never_passes(gated, gate):
    run = moved_run(0, 0, kept=3)
    assert gated(gate, run).failed_gates == []
    assert "only 3 of 9 tickets" in gated(gate, replace(run, suite_size=9)).failed_gates[0]
    assert "interrupted" in gated(gate, run, complete=False).failed_gates[0]
    assert "left out" in gated(gate, run, partial=True).failed_gates[0]


def test_a_gate_with_nothing_to_judge_is_skipped_aloud_unless_it_was_deselected(gated):
    gates = "gates.fitted.min.exact = 0.5\ngates.constrained.not_worse = true"
    assert statuses(gated(gates, make_run([RIGHT]))) == ["skipped", "skipped"]
    assert statuses(gated(gates, make_run([RIGHT]), partial=True)) == ["failed", "failed"]
