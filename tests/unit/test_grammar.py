import random

import numpy as np
import pytest
from helpers.contracts import accepts, contract_of, every_path, permitted, tiny_vocabulary
from hypothesis import given, settings
from hypothesis import strategies as st

from ticketproof import strict
from ticketproof.decoding import constrain
from ticketproof.decoding.grammar import GrammarState
from ticketproof.decoding.mask import choose
from ticketproof.decoding.trie import Trie
from ticketproof.suite.vetting import check_schema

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


@settings(max_examples=25)
@given(st.integers())
def test_any_walk_that_ends_is_a_fitting_answer(vocabulary, seed):
    noise = np.random.default_rng(random.Random(seed).getrandbits(32))
    state, tokens = constrain(OPEN, vocabulary), []
    while (token := choose(state, noise.normal(size=vocabulary.size))) not in vocabulary.eos:
        state = state.advance(token)
        tokens.append(token)
    assert OPEN.problem(strict.decode(vocabulary.decode(tokens))) is None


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
    assert sorted(map("".join, maps)) == ["", "a", "ab", "b", "ba"]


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
