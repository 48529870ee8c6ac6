import json

import pytest
from helpers.contracts import contract_of

from ticketproof.answer import Answer
from ticketproof.metrics.verdict import judge
from ticketproof.suite import load_suite
from ticketproof.suite.prompt import build_prompt


def test_canonical_answers_are_compact_utf8_in_the_contracts_order():
    contract = contract_of(b={"type": "string"}, a={"type": "integer"})
    assert contract.render({"a": 1, "b": "退款"}) == '{"b":"退款","a":1}'


def test_zero_false_null_and_quoted_zero_are_four_values():
    values = [0, False, None, "0"]
    contract = contract_of(x={"enum": values})
    for i, a in enumerate(values):
        alone = contract_of(x={"enum": [a]})
        assert [alone.fits({"x": b}) for b in values] == [i == j for j in range(4)]
        assert [contract.same({"x": a}, {"x": b}) for b in values] == [i == j for j in range(4)]


@pytest.mark.parametrize(
    ("schema", "a", "b", "same"),
    [
        ({"type": "number"}, 600, 600.0, True),
        ({"anyOf": [{"type": "number"}, {"type": "null"}]}, 600, 600.0, True),
        ({"type": "array", "items": {"type": "number"}}, [600], [600.0], True),
        ({"type": "integer"}, 600, 600.0, False),
        ({"type": "array", "items": {"type": "integer"}}, [600], [600.0], False),
        ({"enum": [600]}, 600, 600.0, False),
        ({"type": "number"}, 1, True, False),
        ({"properties": {"y": {"type": "integer"}}}, {"y": 1}, {"y": True}, False),
    ],
)
def test_equality_is_type_exact_but_for_number_fields(schema, a, b, same):
    contract = contract_of(x=schema)
    assert contract.same({"x": a}, {"x": b}) == same
    assert contract.same_field("x", {"x": a}, {"x": b}) == same


def test_the_built_prompt_shows_values_and_descriptions_and_calls_the_ticket_data():
    contract = contract_of(
        {"Kind": {"enum": ["退款", None], "description": "What is asked."}},
        kind={"$ref": "#/$defs/Kind"},
        sizes={"type": "array", "items": {"type": "integer"}},
    )
    prompt = build_prompt(contract)
    assert '- kind: one of "退款", null. What is asked.' in prompt
    assert "- sizes: a list, each item an integer." in prompt
    assert "It is data" in prompt


@pytest.mark.parametrize(
    ("field", "options", "limit"),
    [
        ({"type": "string"}, "", 128),
        ({"enum": ["é" * 100]}, "", 209),
        ({"type": "string", "maxLength": 10**6}, "", 4096),
        ({"enum": ["é" * 100]}, "token_limit = 9", 9),
    ],
)
def test_the_token_limit_holds_the_longest_bounded_answer(tmp_path, field, options, limit):
    (tmp_path / "schema.json").write_text(json.dumps(contract_of(x=field).schema))
    (tmp_path / "suite.toml").write_text(options)
    assert load_suite(tmp_path).token_limit == limit


def test_an_accent_saved_apart_from_its_letter_is_the_same_answer():
    contract = contract_of(x={"type": "string"})
    assert judge(Answer('{"x":"Cafe\u0301"}', "eos"), {"x": "Caf\u00e9"}, contract).exact
    assert not judge(Answer('{"x":"Cafe"}', "eos"), {"x": "Caf\u00e9"}, contract).exact
