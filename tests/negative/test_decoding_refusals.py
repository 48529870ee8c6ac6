import json

import numpy as np
import pytest
from helpers.contracts import contract_of, tiny_vocabulary
from helpers.tiny import EOS, tokenizer_json

from ticketproof import strict
from ticketproof.decoding import DecodingError, Vocabulary, check_contract, constrain
from ticketproof.decoding.mask import mask, select
from ticketproof.decoding.trie import Trie
from ticketproof.errors import TicketproofError


@pytest.mark.parametrize("token", [20, 99])
def test_advancing_on_a_forbidden_token(token):
    with pytest.raises(DecodingError, match=f"token {token}"):
        Trie.of([[10, 20]], {99}).advance(token)


def test_advancing_a_grammar_on_a_forbidden_token():
    vocabulary = tiny_vocabulary()
    with pytest.raises(DecodingError):
        constrain(contract_of(x={"type": "integer"}), vocabulary).advance(*vocabulary.encode("a"))


@pytest.mark.parametrize(
    ("sequences", "eos"), [([], {99}), ([[1], []], {99}), ([[1, 99, 2]], {99}), ([[1]], set())]
)
def test_a_trie_that_could_not_end_properly(sequences, eos):
    with pytest.raises(ValueError, match="EOS"):
        Trie.of(sequences, eos)


@pytest.mark.parametrize(
    ("logits", "allowed"),
    [
        ([1, 2], []),
        ([], []),
        ([5, np.nan], [0, 1]),
        ([5, np.inf], [0, 1]),
        ([5, -np.inf, -np.inf], [1, 2]),
    ],
)
def test_selecting_without_a_usable_logit(logits, allowed):
    with pytest.raises(DecodingError):
        select(mask(np.array(logits, dtype=np.float32), np.array(allowed, dtype=int)))


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"a":1,"a":1}',
        '{"a":[{"b":1,"b":2}]}',
        '{"a":NaN}',
        '{"a":Infinity}',
        '{"a":-Infinity}',
        '{"a":1e999}',
        '{"a":1} Hope this helps.',
        '{"a":1}{"a":1}',
        'Sure: {"a":1}',
        '```json\n{"a":1}\n```',
        '\ufeff{"a":1}',
        '\xa0{"a":1}',
        '{"a":1',
        '{"a":"\t"}',
        pytest.param("9" * 5000, id="5000 digits"),
        pytest.param("[" * 100_000, id="100000 brackets"),
        pytest.param("[" * 65 + "]" * 65, id="65 arrays"),
        pytest.param('{"a":' * 65 + "1" + "}" * 65, id="65 objects"),
    ],
)
def test_text_that_is_not_strict_json(text):
    with pytest.raises(ValueError, match=r"\w"):
        strict.decode(text)


def test_a_duplicate_key_is_named():
    with pytest.raises(ValueError, match='duplicate key "b"'):
        strict.decode('{"a":1,"b":1,"b":2}')


@pytest.mark.parametrize(
    "other", [{"type": "boolean"}, {"type": "integer"}], ids=["trie", "grammar"]
)
def test_a_tokenizer_that_changes_an_answer(other):
    lowercasing = json.loads(tokenizer_json()) | {"normalizer": {"type": "Lowercase"}}
    with pytest.raises(TicketproofError, match=r"cannot write.*P01.*p01"):
        constrain(
            contract_of(x={"enum": ["P01"]}, y=other), Vocabulary(json.dumps(lowercasing), EOS)
        )


@pytest.mark.parametrize(
    ("keyword", "field"),
    [
        (
            "uniqueItems",
            {"type": "array", "items": {"const": 1}, "uniqueItems": True, "minItems": 2},
        ),
        ("not", {"type": "string", "not": {"const": "a"}}),
        ("contains", {"type": "array", "contains": {"const": "a"}}),
        ("format", {"type": "string", "format": "regex"}),
        ("pattern", {"type": "string", "pattern": "^(?!a)"}),
        ("oneOf", {"oneOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}),
        ("oneOf", {"oneOf": [{"type": "number"}, {"type": "integer"}]}),
    ],
)
def test_a_keyword_that_the_grammar_cannot_enforce(keyword, field):
    with pytest.raises(TicketproofError, match=f"{keyword} at #/properties/x"):
        check_contract(contract_of(x=field))


def test_a_refused_pattern_names_its_cause():
    with pytest.raises(TicketproofError, match="look-around"):
        check_contract(contract_of(x={"type": "string", "pattern": "^(?!a)"}))


def test_a_control_token_among_a_grammars_values():
    contract = contract_of(x={"enum": ["<|im_end|>"]}, y={"type": "string"})
    with pytest.raises(TicketproofError, match=r"im_end.*control tokens"):
        constrain(contract, tiny_vocabulary())


@pytest.mark.parametrize(("logit", "cause"), [(-np.inf, "finite logit"), (np.inf, "logit inf")])
def test_an_unusable_logit_is_named(logit, cause):
    with pytest.raises(DecodingError, match=cause):
        select(np.array([logit], dtype=np.float32))


def test_the_longest_integer():
    assert strict.decode("9" * 4300) == 10**4300 - 1
    with pytest.raises(ValueError, match="more than 4300 digits"):
        strict.decode("9" * 4301)
