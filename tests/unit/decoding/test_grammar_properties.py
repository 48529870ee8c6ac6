"""The grammar on generated contracts, held to plain llguidance and to the validator."""

import json

import numpy as np
from helpers.contracts import contract_of, permitted, tiny_vocabulary
from helpers.schemas import schemas
from hypothesis import given, settings
from hypothesis import strategies as st
from llguidance import LLMatcher

from ticketproof import strict
from ticketproof.decoding import constrain
from ticketproof.decoding.bounds import compile_grammar
from ticketproof.decoding.mask import choose
from ticketproof.suite.contract import check_schema

VOCABULARY = tiny_vocabulary()
ENDS = np.array([bool(set(VOCABULARY.decode([t])) & set('"]},@')) for t in range(VOCABULARY.size)])
SEEDS = st.integers(0, 2**32)


def random_walk(state, noise, limit=200):
    """Each state on the way, with its tokens. The logits lean more and more towards an end."""
    tokens = []
    while len(tokens) < limit:
        yield state, tokens
        logits = noise.normal(size=VOCABULARY.size) + ENDS * len(tokens) / 20
        if (token := choose(state, logits)) in VOCABULARY.eos:
            return
        state, tokens = state.advance(token), [*tokens, token]


def plain_mask(grammar, tokens):
    matcher = LLMatcher(VOCABULARY.tokenizer, grammar, log_level=0)
    assert matcher.consume_tokens(tokens)
    return np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)).tolist()


@settings(max_examples=150)
@given(schemas, SEEDS)
def test_every_finished_answer_validates(schema, seed):
    contract, noise = check_schema(schema, ""), np.random.default_rng(seed)
    start = constrain(contract, VOCABULARY, trie_limit=0)
    for _ in range(2):
        *_, (state, tokens) = random_walk(start, noise)
        if state.permits(min(VOCABULARY.eos)):
            assert contract.problem(strict.decode(VOCABULARY.decode(tokens))) is None
        else:
            assert len(tokens) == 199


@settings(max_examples=30)
@given(schemas, SEEDS)
def test_a_states_mask_is_a_fresh_matchers_after_any_order_of_visits(schema, seed):
    contract, noise = check_schema(schema, ""), np.random.default_rng(seed)
    grammar, start = compile_grammar(contract.root), constrain(contract, VOCABULARY, trie_limit=0)
    walks = [random_walk(start, noise, limit=12) for _ in range(3)]
    while walks:
        walk = walks[noise.integers(len(walks))]
        for state, tokens in walk:
            assert state.allowed().tolist() == plain_mask(grammar, tokens)
            break
        else:
            walks.remove(walk)


@settings(max_examples=10)
@given(
    st.sampled_from(
        [
            {"type": "string"},
            {"type": ["string", "null"], "maxLength": 6},
            {"type": "string", "pattern": "^[a-z]{1,9}-[0-9]+$"},
            {"type": "array", "items": {"type": "string", "maxLength": 3}},
        ]
    ),
    SEEDS,
)
def test_nothing_is_filtered_from_the_colon_to_the_end_of_a_free_value(field, seed):
    contract = contract_of(product=field)
    grammar = LLMatcher.grammar_from_json_schema(
        json.dumps(contract.schema),
        {"whitespace_flexible": False, "json_allowed_escapes": '"\\bfnrtu'},
    )
    state, opening = constrain(contract, VOCABULARY), list(VOCABULARY.encode('{"product":'))
    if opening[-1] not in plain_mask(grammar, opening[:-1]):  # llguidance forces the quote too
        opening = list(VOCABULARY.encode('{"product":"'))
    for token in opening:
        state = state.advance(token)
    for each, tokens in random_walk(state, np.random.default_rng(seed), limit=5):
        assert permitted(each) == plain_mask(grammar, opening + tokens)
