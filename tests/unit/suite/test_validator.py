"""The validator: the standard's verdicts, whichever draft a schema is in, and quickly."""

import pytest
from helpers.contracts import contract_of
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator, Draft202012Validator

from ticketproof.suite import Contract
from ticketproof.suite.prompt import build_prompt

SCALARS = [None, True, False, 0, 1, 2, 1.5, -1, "", "a", "ab", "1", "🔥🔥"]
VALUES = [*SCALARS, [], [1], [1, 1], ["a", None], [[1], 2], {}, {"a": 1}, {"a": "a", "b": None}]
VALUES += [{"b": 1.5}, {"a": True, "c": 0}, {"a": {"a": 1}, "b": ["a"]}, [{"a": 1}]]
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
KEYWORDS = {
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=4, unique=True),
    "enum": st.lists(st.sampled_from(VALUES), min_size=1, max_size=3),
    "required": st.lists(st.sampled_from("ab"), unique=True),
    "uniqueItems": st.booleans(),
    "patternProperties": st.just({"^c": {"type": "integer"}}),
    **dict.fromkeys(["minimum", "exclusiveMaximum", "minLength", "maxItems"], st.integers(0, 2)),
}


def schemas_over(children, older):
    some = st.lists(children, min_size=1, max_size=2)
    rules = KEYWORDS | dict.fromkeys(["anyOf", "oneOf", "allOf"], some)
    rules |= dict.fromkeys(["items", "not", "additionalProperties"], children)
    rules |= {"properties": st.dictionaries(st.sampled_from("ab"), children)}
    if older:
        rules |= {"items": some | children, "additionalItems": children}
        rules |= {"dependencies": st.fixed_dictionaries({"a": st.just(["b"]) | children})}
    else:
        rules |= {"prefixItems": some}
    keywords = st.lists(st.sampled_from(sorted(rules)), min_size=1, max_size=3, unique=True)
    return keywords.flatmap(lambda names: st.fixed_dictionaries({k: rules[k] for k in names}))


@pytest.mark.parametrize("other", [Draft202012Validator, Draft7Validator])
@settings(max_examples=100)
@given(data=st.data())
def test_it_agrees_with_the_package_jsonschema(other, data):
    older = other is Draft7Validator
    field = data.draw(schemas_over(schemas_over(st.booleans(), older), older))
    if not isinstance(field.get("items", {}), list | dict):
        field.pop("additionalItems", None)  # jsonschema raises on this pair
    schema = {"definitions": {"it": field}, "properties": {"x": {"$ref": "#/definitions/it"}}}
    ours, theirs = Contract(schema), other(schema)
    answers = [{"x": value} for value in VALUES]
    assert [ours.problem(a) is None for a in answers] == list(map(theirs.is_valid, answers))


@pytest.mark.parametrize(
    ("rule", "valid", "invalid"),
    [
        ({"multipleOf": 0.01}, [19.99, 0.07, 1_000_000.01], [19.991]),
        ({"multipleOf": 0.1}, [0.3], [0.35]),
        ({"format": "date-time"}, ["2026-03-04T10:00:00Z"], ["next Tuesday", "2026-03-04"]),
        ({"format": "date"}, ["2028-02-29"], ["2026-02-29", "20260304"]),
        ({"format": "time"}, ["10:00:00+01:00"], ["ten"]),
        ({"format": "duration"}, ["P3D"], ["3 days"]),
        ({"format": "email"}, ["jo@example.org"], ["jo at home@", "@"]),
        ({"format": "uri"}, ["https://example.org/a"], ["not a link"]),
        ({"format": "hostname"}, ["example.org"], ["-x y"]),
        ({"format": "url"}, ["anything"], []),
        ({"pattern": r"^ORD-\d{3}$"}, ["ORD-123"], ["ORD-123\n", "ORD-١٢٣"]),
        ({"pattern": r"^\w+$"}, ["a_1"], ["é"]),
        ({"pattern": r"^\p{L}+$"}, ["Zoë"], ["Z1"]),
        ({"pattern": r"^(?<year>\d{4})$"}, ["2026"], ["26"]),
        ({"pattern": r"^[\w-.]{,3}\Z"}, ["a-.", ""], ["abcd", "a\n"]),
        ({"pattern": r"^([A-Za-z]+ ?)+$"}, ["No name"], ["The customer gave no name here. " * 9]),
        ({"pattern": r"^((?!x)[a-z]+ ?)+$"}, ["no name"], ["the customer gave no name here. " * 9]),
        ({"pattern": r"^[\€\$](?P<a>\d)(?P=a)$"}, ["€11"], ["€12"]),
        ({"const": {"a": [1, 2.0]}}, [{"a": [1, 2]}], [{"a": [1.0, 2]}]),
        ({"minimum": 0, "exclusiveMinimum": True}, [1], [0]),
        ({"type": "string", "maxLength": 1}, ["\ud800"], ["\ud800\ud800"]),
        ({"type": "integer"}, [1, 10**400], [1.0, True]),
        ({"const": [1]}, [[1]], [[1.0], [True]]),
        ({"type": "number", "enum": [1]}, [1, 1.0], [True]),
    ],
)
def test_verdicts(rule, valid, invalid):
    contract = contract_of(x=rule)
    assert [value for value in valid + invalid if contract.fits({"x": value})] == valid
    assert all(contract.problem({"x": value}).startswith("x") for value in invalid)


def test_a_schema_may_refer_to_itself():
    node = {"properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}, "type": "object"}
    assert Contract(node).fits({"next": {"next": {"n": 1}}})
    assert Contract(node).problem({"next": {"next": {"n": 1.0}}}).startswith("next.next.n: ")


def test_a_problem_names_the_cause_within_a_nullable_field():
    contract = contract_of(x={"anyOf": [{"type": "null"}, {"type": "string", "maxLength": 2}]})
    assert "longer than 2" in contract.problem({"x": "abc"})


def test_long_lists_and_wide_recursion_load():
    """Each took seconds to hours while loading was quadratic or worse."""
    titled = [{"const": f"label {n}", "title": f"Label {n}"} for n in range(5000)]
    contract = contract_of(a={"oneOf": titled}, b={"enum": list(range(20_000))})
    assert (len(contract.values("a")), len(contract.values("b"))) == (5000, 20_000)
    wide = Contract({"properties": {f"field {n}": {"$ref": "#"} for n in range(20)}})
    assert wide.longest_answer()
    assert len(build_prompt(wide)) < 500_000
