import pytest
from helpers.runs import LABEL, RIGHT, SUPPORT, WRONG, make_run

from ticketproof.answer import Answer, Confidence
from ticketproof.metrics.labels import A_VALUE, INVALID, slices
from ticketproof.metrics.statistics import Rate, bins
from ticketproof.metrics.table import overhead
from ticketproof.metrics.verdict import failure
from ticketproof.suite import Contract, Ticket


def timed(*times, **more):
    return [Answer(RIGHT, "eos", seconds=seconds, **more) for seconds in times]


def sure(raw, confidence, needs_review=None):
    stated = Confidence(confidence, {"product": confidence}, True, needs_review)
    return Answer(raw, "eos", confidence=stated)


def test_errors_stay_in_every_denominator():
    rates = make_run([RIGHT, Answer.failed("timed out")]).totals.rates
    assert {rate.tickets for rate in rates.values()} == {2}
    assert [rates[name].count for name in ("exact", "errors", "truncated", "eos")] == [1, 1, 0, 1]


def test_fields_that_fail_together_do_not_narrow_the_interval():
    rates = make_run([RIGHT, "no"] * 10).totals.rates
    assert rates["fields"].interval == rates["exact"].interval


def test_latency():
    latency = make_run(timed(*range(1, 21), 210)).totals.latency
    assert (latency.mean, latency.median, latency.p95) == (20, 11, 20)
    assert make_run(timed(3)).totals.latency.p95 == 3


def test_an_error_takes_time_but_has_no_latency_and_a_cached_answer_has_neither():
    totals = make_run([*timed(2), *timed(9, cached=True), Answer.failed("late", 30)]).totals
    assert (totals.seconds, totals.latency.mean, totals.events["cached"]) == (32, 2, 1)
    assert make_run(timed(9, cached=True)).totals.latency is None


def test_the_published_overhead():
    free, constrained = make_run(timed(0.19339)), make_run(timed(0.20775))
    assert overhead(free.totals, constrained.totals) == pytest.approx(0.0743, abs=5e-5)


def test_overhead_takes_only_tickets_timed_in_both_modes():
    assert overhead(make_run(timed(1, None)).totals, make_run(timed(2, 50)).totals) == 1
    assert overhead(make_run(timed(None)).totals, make_run(timed(2)).totals) is None


def test_marked_and_errored_tickets_lower_coverage_and_stay_in_exact():
    answers = [sure(RIGHT, 0.9, False)] * 3 + [sure(WRONG, 0.9, False), sure(RIGHT, 0.2, True)]
    rates = make_run([*answers, Answer.failed("down")]).totals.rates
    assert (rates["coverage"], rates["precision"]) == (Rate(4, 6), Rate(3, 4))
    assert rates["exact"] == Rate(4, 6)


def test_no_precision_without_accepted_tickets_and_no_coverage_without_a_policy():
    rates = make_run([sure(RIGHT, 0.9, True)]).totals.rates
    assert rates["coverage"].count == 0 and "precision" not in rates
    assert "coverage" not in make_run([sure(RIGHT, 0.9)]).totals.rates


def test_calibration_error_weighs_each_bin_and_gaps_do_not_cancel():
    answers = [sure(RIGHT, 1.0), sure(RIGHT, 0.9), sure(WRONG, 0.95), sure(RIGHT, 0.25)]
    error = make_run(answers).totals.values["calibration_error"]
    assert error == pytest.approx((3 * (0.95 - 2 / 3) + 0.75) / 4)


@pytest.mark.parametrize(
    ("answer", "kind"),
    [
        (RIGHT, None),
        (Answer.failed("down"), "error"),
        (Answer(RIGHT, "length"), "truncation"),
        (f"Sure:\n```json\n{RIGHT}\n```", "fence"),
        (f"Sure: {RIGHT}", "prose"),
        (f"{RIGHT} Thanks!", "prose"),
        (RIGHT[:-1], "broken JSON"),
        ('{"product": "P02", "product": "P02"}', "broken JSON"),
        ("", "broken JSON"),
        (f"[{RIGHT}]", "not an object"),
        ('{"category": "technical"}', "wrong key"),
        (SUPPORT.render(LABEL | {"note": "```"}), "wrong key"),
        (SUPPORT.render(LABEL | {"product": "P99"}), "value outside the contract"),
        (WRONG, "wrong label"),
    ],
)
def test_why_an_answer_failed(answer, kind):
    assert failure(make_run([answer]).rows[0], SUPPORT) == kind


def test_labels_of_different_types_are_different_labels():
    contract = Contract({"properties": {"a": {"enum": [0, False, None, "0"]}}})
    answers = ['{"a":0}', '{"a":false}', '{"a":null}', '{"a":"0"}', "no"]
    scores = make_run(answers, contract=contract, labels=[{"a": 0}] * 5).totals.field_scores["a"]
    assert scores.right == {"0": 1}
    assert [given for _, given in scores.confusions] == ["false", "null", '"0"', INVALID]


def test_an_open_field_is_scored_as_null_or_a_value():
    contract = Contract({"properties": {"a": {"type": ["number", "null"]}}})
    labels = [{"a": 600}, {"a": 5}, {"a": 7}, {"a": None}, {"a": None}]
    answers = ['{"a":600.0}', '{"a":6}', '{"a":null}', '{"a":1}', '{"a":2}']
    value = make_run(answers, contract=contract, labels=labels).totals.field_scores["a"].labels[0]
    assert (value.label, value.precision, value.recall) == (A_VALUE, Rate(1, 4), Rate(1, 3))


def test_slices_by_any_column():
    columns = [{"negative": True}, {"negative": False}, {"negative": False}, {}]
    tickets = [Ticket(str(n), "", LABEL, own) for n, own in enumerate(columns)]
    found = slices(make_run([RIGHT, RIGHT, WRONG, WRONG], tickets=tickets), "negative")
    assert found == {"false": Rate(1, 2), "true": Rate(1, 1), "(none)": Rate(0, 1)}


def test_latency_is_among_the_measures():
    measures = make_run(timed(1, 2, 12)).totals.values
    assert measures.items() >= {"latency_mean": 5, "latency_median": 2, "latency_p95": 11}.items()
    assert make_run(timed(1, 21)).totals.latency.p95 == 20


def test_unknown_times_and_token_counts_are_left_out():
    totals = make_run([*timed(2, prompt_tokens=7, answer_tokens=0), RIGHT]).totals
    assert (totals.seconds, totals.tokens) == (2, {"prompt": [7], "answer": [0]})


def test_a_fields_reliability_takes_only_answers_that_state_it():
    totals = make_run([sure(RIGHT, 0.9), sure(RIGHT, 0.9), sure(WRONG, 0.9), RIGHT]).totals
    assert totals.field_reliability("product") == bins([(0.9, True), (0.9, True), (0.9, False)])
    assert totals.field_reliability("category") == []
