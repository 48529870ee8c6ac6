import numpy as np
import pytest

from ticketproof.decoding.mask import choose, mask, select
from ticketproof.decoding.trie import Trie


def test_the_mask_uses_minus_infinity_and_leaves_its_input_alone():
    logits = np.array([9.0, 2, 5, -1])
    masked = mask(logits, np.array([1, 3]))
    assert masked.tolist() == [-np.inf, 2, -np.inf, -1]
    assert select(masked) == 1
    assert logits.tolist() == [9, 2, 5, -1]


@pytest.mark.parametrize(
    ("logits", "token"),
    [
        ([9, -3, 5, -1], 3),  # a mask of zeros would pick token 0
        ([9, -np.inf, 5, -1], 3),
        ([np.nan, 2, np.inf, 1], 1),
        ([9, 2, 5, 2], 1),
    ],
)
def test_only_allowed_logits_matter(logits, token):
    state = Trie.of([[1], [3]], {0})
    assert choose(state, np.array(logits, dtype=np.float32)) == token
    assert choose(state, np.array(logits, dtype=np.float32)[[1, 3]], state.allowed()) == token


def test_a_token_that_the_state_refuses_gives_way_to_the_next_best():
    logits = np.array([1, 9, 2, 3], dtype=np.float32)
    assert choose(Trie.of([[2], [3]], {99}), logits, np.arange(4)) == 3
    assert logits.tolist() == [1, 9, 2, 3]
