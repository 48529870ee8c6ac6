"""The quick yes or no agrees with jsonschema."""

from hypothesis import given, settings
from hypothesis import strategies as st

from ticketproof.suite import Contract
from ticketproof.suite.screening import make_screen
from ticketproof.suite.validator import make_validator

SCALARS = [None, True, False, 0, 1, 2, 1.0, 1.5, -1, "", "a", "ab", "1", "🔥🔥"]
VALUES = [*SCALARS, [], [1], [1, 1], ["a", None], [[1], 1.0], {}, {"a": 1}, {"a": "a", "b": None}]
VALUES += [{"b": 1.0}, {"a": True, "c": 0}, {"a": {"a": 1}, "b": ["a"]}, [{"a": 1}]]
TYPES = st.sampled_from(["null", "boolean", "integer", "number", "string", "array", "object"])
SMALL = st.integers(0, 2)
KEYWORDS = {
    "type": TYPES | st.lists(TYPES, min_size=1, max_size=4, unique=True),
    "enum": st.lists(st.sampled_from(SCALARS), min_size=1, max_size=3),
    "required": st.lists(st.sampled_from("ab"), unique=True),
    "additionalProperties": st.booleans(),
    "uniqueItems": st.booleans(),
    "patternProperties": st.just({"^c": {"type": "integer"}}),
    "prefixItems": st.just([{"type": "integer"}]),
    "description": st.just("text"),
    **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], SMALL),
    **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], SMALL),
}


def schemas_over(children):
    rules = KEYWORDS | {
        "properties": st.dictionaries(st.sampled_from("ab"), children),
        "items": children,
        "anyOf": st.lists(children, min_size=1, max_size=2),
    }
    keywords = st.lists(st.sampled_from(sorted(rules)), min_size=1, max_size=3, unique=True)
    return keywords.flatmap(lambda names: st.fixed_dictionaries({k: rules[k] for k in names}))


@settings(max_examples=200)
@given(schemas_over(schemas_over(st.booleans())))
def test_agrees_with_the_validator(schema):
    for root in (schema, {"$defs": {"it": schema}, "$ref": "#/$defs/it"}):
        validator = make_validator(root)
        screen = make_screen(root, validator)
        assert [screen(value) for value in VALUES] == [validator.is_valid(v) for v in VALUES]


def test_follows_a_schema_that_refers_to_itself():
    node = {"properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}, "type": "object"}
    contract = Contract(node)
    assert contract.fits({"next": {"next": {"n": 1}}})
    assert not contract.fits({"next": {"next": {"n": 1.0}}})


def test_a_keyword_left_to_the_validator_still_finds_its_references():
    properties = {"a": {"not": {"$ref": "#/$defs/one"}}}
    contract = Contract({"$defs": {"one": {"const": 1}}, "properties": properties})
    assert contract.fits({"a": True})
    assert not contract.fits({"a": 1})
