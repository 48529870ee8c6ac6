"""Which token may come next."""

from ticketproof.decoding.constraint import TRIE_LIMIT, check_contract, constrain
from ticketproof.decoding.mask import DecodingError, State, Unconstrained
from ticketproof.decoding.vocabulary import Vocabulary

__all__ = [
    "TRIE_LIMIT",
    "DecodingError",
    "State",
    "Unconstrained",
    "Vocabulary",
    "check_contract",
    "constrain",
]
