import numpy as np
import pytest
from helpers.contracts import contract_of, every_path, tiny_vocabulary
from hypothesis import given
from hypothesis import strategies as st

from ticketproof import strict
from ticketproof.decoding import constrain
from ticketproof.decoding.mask import choose
from ticketproof.decoding.trie import Trie
from ticketproof.suite import load_suite


def after(trie, prefix):
    for token in prefix:
        trie = trie.advance(token)
    return trie


@pytest.mark.parametrize(
    ("prefix", "allowed", "forced"),
    [([], [10], 10), ([10], [20, 40], None), ([10, 20], [30], 30), ([10, 20, 30], [99], 99)],
)
def test_the_worked_example(prefix, allowed, forced):
    node = after(Trie.of([[10, 40, 30], [10, 20, 30]], {99}), prefix)
    assert node.allowed().tolist() == allowed
    assert node.forced() == forced


def test_either_of_two_eos_tokens_ends_an_answer_and_leaves_no_choice():
    end = after(Trie.of([[10]], {99, 7}), [10])
    assert end.allowed().tolist() == [7, 99]
    assert end.forced() == 7


def test_an_answer_that_starts_another_may_end_or_go_on():
    node = after(Trie.of([[10], [10, 200]], {99}), [10])
    assert (node.allowed().tolist(), node.forced()) == ([99, 200], None)


@given(st.sets(st.lists(st.integers(0, 4), min_size=1, max_size=4).map(tuple), min_size=1))
def test_a_trie_allows_exactly_what_continues_a_sequence(sequences):
    trie = Trie.of(sequences, {99})
    for prefix in {sequence[:n] for sequence in sequences for n in range(len(sequence) + 1)}:
        expected = {(*s, 99)[len(prefix)] for s in sequences if s[: len(prefix)] == prefix}
        node = after(trie, prefix)
        assert node.allowed().tolist() == sorted(expected)
        assert {token for token in [*range(6), 99] if node.permits(token)} == expected


def test_logits_that_favour_eos_cannot_end_an_empty_answer():
    vocabulary = tiny_vocabulary()
    real = constrain(load_suite("support").contract, vocabulary)
    logits = np.zeros(vocabulary.size)
    logits[list(vocabulary.eos)] = 10
    careless = Trie.of([vocabulary.encode("{}")], vocabulary.eos)
    careless.eos = vocabulary.eos

    assert choose(careless, logits) in vocabulary.eos
    with pytest.raises(ValueError, match="Expecting value"):
        strict.decode("")
    assert vocabulary.decode([choose(real, logits)]).startswith("{")


def test_support_has_48_compact_answers_in_key_order():
    vocabulary = tiny_vocabulary()
    trie = constrain(load_suite("support").contract, vocabulary)
    texts = {vocabulary.decode(path) for path in every_path(trie, vocabulary)}
    assert len(texts) == 48
    assert '{"category":"technical","priority":"high","product":"P02"}' in texts


@pytest.mark.slow
@pytest.mark.parametrize("trie_limit", [1000, 0], ids=["trie", "grammar"])
def test_on_qwens_vocabulary_every_answer_has_the_tokenizers_own_tokens(qwen, trie_limit):
    tokenizer, vocabulary = qwen
    assert tokenizer.token_to_id("<|im_end|>") == 151645
    awkward = contract_of(
        a={"enum": ["Rückgabe", "退款", "🔥", "why?", 'a"b', " padded "]},
        b={"type": ["integer", "null"], "minimum": 0, "maximum": 12},
    )
    for contract in (load_suite("support").contract, awkward):
        paths = every_path(constrain(contract, vocabulary, trie_limit), vocabulary)
        assert set(paths) == {tuple(tokenizer.encode(a).ids) for a in contract.answers(1000)}
