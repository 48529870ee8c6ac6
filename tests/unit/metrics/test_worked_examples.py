"""The two studies' worked examples of scoring."""

import json

import pytest
from helpers.contracts import contract_of
from helpers.runs import LABEL, RIGHT, SUPPORT, WRONG, make_run

from ticketproof.answer import Answer
from ticketproof.metrics.verdict import judge
from ticketproof.suite import load_suite

CASES = {
    "A": Answer(RIGHT, "eos"),
    "B": Answer(WRONG, "eos"),
    "C": Answer(SUPPORT.render(LABEL | {"product": "P99"}), "eos"),
    "D": Answer(RIGHT, "length"),
    "E": Answer(f"Here it is: {RIGHT} Anything else?", "eos"),
    "F": Answer(json.dumps(dict(reversed(LABEL.items())), indent=2), "eos"),
}
DOSSIERS = load_suite("dossiers").contract
DOSSIER = {"categorie": "facturation", "priorite": "haute", "montant": 120}


def judged(value):
    return judge(Answer(json.dumps(value), "eos"), DOSSIER, DOSSIERS)


@pytest.mark.parametrize(
    ("case", "json_valid", "schema_valid", "eos", "exact", "credited"),
    [
        ("A", True, True, True, True, 3),
        ("B", True, True, True, False, 2),
        ("C", True, False, True, False, 0),
        ("D", True, True, False, False, 0),
        ("E", False, False, True, False, 0),
        ("F", True, True, True, True, 3),
    ],
)
def test_field_credit_is_gated(case, json_valid, schema_valid, eos, exact, credited):
    verdict = judge(CASES[case], LABEL, SUPPORT)
    assert (verdict.json_valid, verdict.schema_valid) == (json_valid, schema_valid)
    assert (verdict.eos, verdict.truncated, verdict.exact) == (eos, not eos, exact)
    assert len(verdict.gated) == credited


def test_a_b_d_and_e_together():
    rates = make_run([CASES[case] for case in "ABDE"]).totals.rates
    wanted = {"json_valid": 0.75, "schema_valid": 0.75, "eos": 0.75, "exact": 0.25}
    wanted |= {"fields.category": 0.5, "fields.priority": 0.5, "fields.product": 0.25}
    assert {name: rates[name].value for name in wanted} == wanted


def test_an_extra_key_keeps_ungated_credit_alone():
    verdict = judged(DOSSIER | {"note": ""})
    assert (len(verdict.ungated), len(verdict.gated)) == (3, 0)
    assert not verdict.schema_valid and not verdict.exact


def test_eight_of_twelve_fields():
    answers = [json.dumps(DOSSIER)] * 2 + [json.dumps(DOSSIER | {"montant": 12}), "Bonjour"]
    rates = make_run(answers, contract=DOSSIERS, labels=[DOSSIER] * 4).totals.rates
    assert (rates["ungated_fields"].count, rates["ungated_fields"].total) == (8, 12)
    assert rates["exact"].value == 0.5


def test_the_amount_exercise():
    assert judged(DOSSIER).exact
    verdict = judged(DOSSIER | {"montant": 99999})
    assert verdict.schema_valid and not verdict.exact


@pytest.mark.parametrize("amount", [120.0, "120", True])
def test_an_amount_of_another_type_earns_nothing(amount):
    verdict = judged(DOSSIER | {"montant": amount})
    assert not verdict.schema_valid and "montant" not in verdict.ungated


@pytest.mark.parametrize("raw", [f"{RIGHT} Done.", f"```json\n{RIGHT}\n```", f"\ufeff{RIGHT}"])
def test_nothing_is_repaired(raw):
    verdict = judge(Answer(raw, "eos"), LABEL, SUPPORT)
    assert not verdict.json_valid and verdict.ungated == ()


def test_an_error_earns_nothing_whatever_its_text():
    verdict = judge(Answer(RIGHT, "error", "timed out"), LABEL, SUPPORT)
    assert not (verdict.json_valid or verdict.schema_valid or verdict.exact or verdict.ungated)


def test_an_equal_value_that_does_not_fit_is_not_exact():
    contract = contract_of(x={"anyOf": [{"type": "integer"}, {"type": "number", "minimum": 10}]})
    assert not judge(Answer('{"x":3.0}', "eos"), {"x": 3}, contract).exact


def test_a_reading_says_what_is_wrong():
    assert SUPPORT.read(RIGHT).problem is None
    assert SUPPORT.read("Hello").problem.startswith("not JSON: Expecting value")
    assert SUPPORT.read(CASES["C"].raw).problem.startswith('product: "P99" is not one of')
