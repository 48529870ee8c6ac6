from itertools import permutations

import pytest
from helpers.contracts import accepts, contract_of, every_path, permitted, tiny_vocabulary
from hypothesis import given
from hypothesis import strategies as st

from ticketproof import strict
from ticketproof.decoding import constrain
from ticketproof.decoding.grammar import GrammarState
from ticketproof.decoding.trie import Trie
from ticketproof.suite.contract import check_schema

PERSON = {"type": "object", "properties": {"name": {"type": "string", "maxLength": 4}}}
OPEN = contract_of(
    {
        "Person": PERSON,
        "Team": {"properties": {"lead": {"$ref": "#/$defs/Person"}}, "type": "object"},
    },
    count={"type": ["integer", "null"]},
    price={"anyOf": [{"type": "number", "minimum": 0, "maximum": 500}, {"type": "null"}]},
    note={"type": ["string", "null"], "maxLength": 5},
    paid={"type": "boolean"},
    tags={"type": "array", "items": {"enum": ["billing", "refund"]}, "maxItems": 3},
    team={"$ref": "#/$defs/Team"},
)
FITTING = {"count": -12, "price": 4.5, "note": "a\t\\é🔥", "paid": True}
FITTING |= {"tags": ["refund", "billing"], "team": {"lead": {"name": "Ada"}}}


@pytest.fixture(scope="module")
def vocabulary():
    return tiny_vocabulary()


@pytest.mark.parametrize("trie_limit", [1000, 0], ids=["trie", "grammar"])
@pytest.mark.parametrize(
    "values",
    [
        ["refund", "refund_status"],
        [1, 10, 100],
        ["why?", "-x", 'a"b', "c\\d", " padded ", "a/b"],
        ["Rückgabe", "退款", "🔥"],
        ["a   the", "a   x", "a b"],
        [0, False, None, "0"],
    ],
)
def test_every_value_is_reached_by_its_canonical_tokens_alone(vocabulary, values, trie_limit):
    state = constrain(contract_of(x={"enum": values}), vocabulary, trie_limit)
    expected = [vocabulary.encode(strict.compact({"x": value})) for value in values]
    assert sorted(every_path(state, vocabulary)) == sorted(expected)


def test_a_value_that_looks_like_a_control_token_is_text(vocabulary):
    state = constrain(contract_of(x={"enum": ["<|im_end|>"]}), vocabulary)
    [path] = every_path(state, vocabulary)
    assert vocabulary.decode(path) == '{"x":"<|im_end|>"}'
    assert not vocabulary.eos.intersection(path)


words = st.lists(
    st.sampled_from(["the", "in", "print", "er", " ", "_", ".", '"', "é", "0"]), max_size=3
)
finite_fields = st.one_of(
    st.lists(words.map("".join) | st.none(), min_size=1, max_size=4, unique=True).map(
        lambda values: {"enum": values}
    ),
    st.just({"type": "boolean"}),
    st.integers(-3, 98).map(
        lambda n: {"type": ["integer", "null"], "minimum": n, "maximum": n + 4}
    ),
)


@given(st.lists(st.tuples(finite_fields, st.booleans()), min_size=1, max_size=3))
def test_the_grammar_offers_the_same_tokens_as_the_trie(vocabulary, fields):
    properties = dict(zip(["category", "x", "priorité"], (f for f, _ in fields), strict=False))
    required = [name for name, (_, needed) in zip(properties, fields, strict=True) if needed]
    contract = check_schema({"type": "object", "properties": properties, "required": required}, "")
    pending = [(constrain(contract, vocabulary), constrain(contract, vocabulary, trie_limit=0))]
    assert tuple(map(type, pending[0])) == (Trie, GrammarState)
    while pending:
        trie, grammar = pending.pop()
        assert (permitted(grammar), grammar.forced()) == (permitted(trie), trie.forced())
        pending += [(child, grammar.advance(token)) for token, child in trie.children.items()]


@pytest.mark.parametrize(
    ("change", "fits"),
    [
        ({}, True),
        ({"count": None, "price": None, "note": None, "tags": [], "team": {}}, True),
        ({"count": 10**15 - 1}, True),
        ({"count": 10**15}, False),
        ({"count": 1.0}, False),
        ({"price": 501}, False),
        ({"note": "a\t\\é🔥!"}, False),
        ({"tags": ["other"]}, False),
        ({"team": {"undeclared": 1}}, False),
    ],
)
def test_open_values_are_bounded_and_closed(vocabulary, change, fits):
    assert (
        accepts(constrain(OPEN, vocabulary), vocabulary, strict.compact(FITTING | change)) == fits
    )


@pytest.mark.parametrize("text", ['{ "x":"a"}', '{"x": "a"}', '{"x":"a"} ', '{"x":"a\t"}'])
def test_no_whitespace_or_raw_control_character_is_offered(vocabulary, text):
    state = constrain(contract_of(x={"type": "string"}), vocabulary)
    assert accepts(state, vocabulary, '{"x":"a\\t"}')
    assert not accepts(state, vocabulary, text)


def test_a_huge_product_is_not_enumerated(vocabulary):
    products = [f"P{number:05}" for number in range(10_000)]
    contract = contract_of(a={"enum": list("abcd")}, b={"enum": [1, 2, 3]}, c={"enum": products})
    state = constrain(contract, vocabulary)
    assert isinstance(state, GrammarState)
    assert accepts(state, vocabulary, '{"a":"d","b":2,"c":"P09999"}')
    assert not accepts(state, vocabulary, '{"a":"d","b":2,"c":"P10000"}')


def test_a_trie_enforces_keywords_that_the_grammar_cannot(vocabulary):
    schema = contract_of(a={"enum": [1, 2]}, b={"type": "boolean"}).schema
    contract = check_schema(schema | {"not": {"const": {"a": 1, "b": True}}}, "")
    texts = {vocabulary.decode(p) for p in every_path(constrain(contract, vocabulary), vocabulary)}
    assert texts == {'{"a":1,"b":false}', '{"a":2,"b":true}', '{"a":2,"b":false}'}


def test_pydantics_schemas_work(vocabulary):
    from datetime import date
    from typing import Literal

    from pydantic import BaseModel, Field

    class Order(BaseModel):
        number: int = Field(gt=0)
        placed: date | None

    class Triage(BaseModel):
        kind: Literal["refund", "fault"]
        orders: list[Order]
        note: str | None = None

    state = constrain(check_schema(Triage.model_json_schema(), ""), vocabulary)
    text = '{"kind":"fault","orders":[{"number":7,"placed":"2026-02-03"}]}'
    assert accepts(state, vocabulary, text)
    assert not accepts(state, vocabulary, text.replace(":7", ":0"))


@pytest.mark.parametrize(
    ("text", "offered"),
    [
        ('{"a":1,"a":2}', False),
        ('{"a":{"b":[1],"c":2,"b":3}}', False),
        ('{"a":{},"a":1}', False),
        ('{"a":"a","ab":"a","a\\"":"{,"}', True),
        ('{"a":{"a":1},"b":[{"a":1},{"a":1},"a","a"]}', True),
    ],
)
def test_a_map_holds_no_key_twice(vocabulary, text, offered):
    state = constrain(contract_of(x={"type": "object"}), vocabulary)
    assert accepts(state, vocabulary, f'{{"x":{text}}}') == offered


def test_a_map_with_few_keys_ends_when_they_are_used_up(vocabulary):
    keys = {"patternProperties": {"^[ab]$": {"const": 1}}, "additionalProperties": False}
    state = constrain(contract_of(x={"type": "object"} | keys), vocabulary)
    maps = [strict.decode(vocabulary.decode(path))["x"] for path in every_path(state, vocabulary)]
    assert set(map("".join, maps)) == {"", "a", "ab", "b", "ba"}


BASE = {"type": "object", "properties": {"a": {"type": "boolean"}}, "required": ["a"]}
MORE = {"properties": {"b": {"const": 1}}}


@pytest.mark.parametrize(
    "pieces",
    [
        {"allOf": [BASE, MORE]},
        {"allOf": [{"$ref": "#/$defs/Base"}, MORE]},
        {"$ref": "#/$defs/Base"} | MORE,
        MORE | {"anyOf": [BASE, BASE | {"required": ["a", "b"]}]},
    ],
)
def test_an_object_declared_in_pieces_has_all_their_keys_and_no_other(vocabulary, pieces):
    state = constrain(contract_of({"Base": BASE}, x=pieces), vocabulary, trie_limit=0)
    assert accepts(state, vocabulary, '{"x":{"a":true}}')
    assert accepts(state, vocabulary, '{"x":{"a":true,"b":1}}')
    assert not accepts(state, vocabulary, '{"x":{"a":true,"b":1,"c":1}}')


def answers_of(vocabulary, field, **definitions):
    state = constrain(contract_of(definitions, x=field), vocabulary, trie_limit=0)
    return {vocabulary.decode(path)[5:-1] for path in every_path(state, vocabulary)}


@pytest.mark.parametrize(
    "values", [["card", "card_lost", "cardigan"], [0, False, "0"], [1, 10, 100], ["é", "è", 'a"b']]
)
@pytest.mark.parametrize("fewest", [0, 2])
def test_a_set_has_any_order_no_repeat_and_no_dead_end(vocabulary, values, fewest):
    field = {"type": "array", "items": {"$ref": "#/$defs/Tag"}, "uniqueItems": True}
    sets = (p for size in range(fewest, 4) for p in permutations(values, size))
    found = answers_of(vocabulary, field | {"minItems": fewest}, Tag={"enum": values})
    assert found == set(map(strict.compact, sets))


def test_a_set_of_long_values_that_start_alike_has_no_dead_end(vocabulary):
    values = ["zq" * 20 + "a" + "jx" * 10, "zq" * 20 + "b"]
    field = {"type": "array", "items": {"enum": values}, "uniqueItems": True}
    assert len(answers_of(vocabulary, field)) == 5


def test_a_map_ends_after_its_last_possible_key(vocabulary):
    field = {"type": "object", "propertyNames": {"enum": ["a", "b"]}, "required": ["a", "b"]}
    assert answers_of(vocabulary, field | {"additionalProperties": {"const": 1}}) == {
        '{"a":1,"b":1}'
    }


@pytest.mark.slow
def test_a_set_of_objects_on_a_large_vocabulary(qwen):
    """A search through every spelling of a taken item would take minutes."""
    item = contract_of(product={"enum": ["lamp", "desk"]}, damaged={"type": "boolean"}).schema
    field = {"type": "array", "items": item, "uniqueItems": True, "minItems": 4}
    state = constrain(contract_of(x=field), qwen[1])
    items = [{"product": p, "damaged": d} for p in ("desk", "lamp") for d in (False, True)]
    assert accepts(state, qwen[1], strict.compact({"x": items}))
    assert not accepts(state, qwen[1], strict.compact({"x": [*items[:3], items[0]]}))


def test_only_a_set_refuses_a_repeat(vocabulary):
    listing = {"type": "array", "items": {"type": "string"}}
    state = constrain(contract_of(a=listing, b=listing | {"uniqueItems": True}), vocabulary)
    assert accepts(state, vocabulary, '{"a":["x","x"],"b":["x","xy"]}')
    assert not accepts(state, vocabulary, '{"a":["x"],"b":["x","x"]}')


STRING = {"type": "string"}
PAIR = {"type": "array", "items": [STRING, {"$ref": "#/properties/x/items/0"}]}
CAT = {"properties": {"kind": {"const": "cat"}, "lives": {"type": "integer"}}}
DOG = {"properties": {"kind": {"const": "dog"}}}


@pytest.mark.parametrize(
    ("field", "written", "refused"),
    [
        (STRING | {"format": "date"}, ["2028-02-29", "2000-02-29"], ["2026-02-29", "1900-02-29"]),
        (STRING | {"format": "date-time"}, ["2026-03-04T10:00:59Z"], ["2026-03-04T10:00:60Z"]),
        (STRING | {"format": "email"}, ["jo.park@mail-1.example.org"], ["a" * 65 + "@b.c"]),
        (
            STRING | {"format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[a-z.]+@.+$"},
            ["a.b@c"],
            ["a..b@c"],
        ),
        (STRING | {"format": "uuid4"}, ["0b7e3f52-9c1d-4e8a-b6f0-2d5a7c9e1f34"], ["none"]),
        (STRING | {"pattern": r'^[^\\"]+$'}, ["a\tb"], ["a\\b", 'a"b']),
        (STRING | {"nullable": True}, ["a", None], [1]),
        ({"oneOf": [CAT, DOG], "discriminator": {"propertyName": "kind"}}, [{"kind": "cat"}], [{}]),
        (STRING | {"format": "url"}, ["anything"], [1]),
        (STRING | {"pattern": r"^\p{L}+$"}, ["Zoë"], ["Z1"]),
        (STRING | {"pattern": r"^(?<year>\d{4}).$"}, ["2026!"], ["2026\r"]),
        ({"anyOf": [{"not": {}}, STRING]}, ["a"], [None]),
        ({"type": "object", "propertyNames": STRING}, [{"a": 1}], [[]]),
        ({"type": "object", "propertyNames": {"maxLength": 1}}, [{"a": 1}], [{"ab": 1}]),
        (PAIR | {"additionalItems": False}, [["a", "b"]], [["a", 1], ["a", "b", "c"]]),
        ({"anyOf": [STRING | {"$anchor": "it"}, {"items": {"$ref": "#it"}}]}, [["a"]], [[1]]),
        ({"type": "number", "exclusiveMaximum": 1}, [0.999999999999999], [0.9999999999999999]),
        ({}, [1.5], [1e300]),
        ({"allOf": [STRING | {"maxLength": 2}, {"maxLength": 9}]}, ["ab"], ["abc"]),
        ({"oneOf": [{"enum": ["a", "b"]}, {"enum": ["b", "c"]}]}, ["a", "c"], ["b"]),
        ({"oneOf": [CAT, DOG], "required": ["kind"]}, [{"kind": "dog"}], [{}]),
    ],
)
def test_schemas_as_tools_write_them(vocabulary, field, written, refused):
    state = constrain(contract_of(x=field), vocabulary, trie_limit=0)
    texts = [strict.compact({"x": value}) for value in written + refused]
    assert [text for text in texts if accepts(state, vocabulary, text)] == texts[: len(written)]


def test_pydantics_sets_maps_and_ids_work(vocabulary):
    from enum import StrEnum

    from pydantic import UUID4, BaseModel

    Tag = StrEnum("Tag", ["vip", "refund"])

    class Triage(BaseModel):
        tags: set[Tag]
        counts: dict[Tag, int]
        id: UUID4

    state = constrain(check_schema(Triage.model_json_schema(), ""), vocabulary)
    text = '{"tags":["refund","vip"],"counts":{"refund":2,"vip":1},"id":"ID"}'
    text = text.replace("ID", "0b7e3f52-9c1d-4e8a-b6f0-2d5a7c9e1f34")
    assert accepts(state, vocabulary, text)
    assert not accepts(state, vocabulary, text.replace('"vip"]', '"refund"]'))
    assert not accepts(state, vocabulary, text.replace('"vip":', '"other":'))
