"""Small contracts, and walks through the states that they compile to."""

from functools import cache

from helpers.tiny import EOS, tokenizer_json

from ticketproof.decoding import Vocabulary
from ticketproof.suite.contract import check_schema


def contract_of(definitions=None, **fields):
    schema = {"type": "object", "properties": fields, "required": list(fields)}
    extra = {"$defs": definitions} if definitions else {}
    return check_schema(schema | {"additionalProperties": False} | extra, "schema.json")


@cache
def tiny_vocabulary():
    return Vocabulary(tokenizer_json(), EOS)


def permitted(state):
    return [token for token in state.allowed().tolist() if state.permits(token)]


def every_path(state, vocabulary, prefix=()):
    """The token sequences after which `state` permits EOS."""
    tokens = permitted(state)
    assert tokens, f"a dead end after {vocabulary.decode(prefix)!r}"
    if vocabulary.eos.issubset(tokens):
        yield prefix
    for token in tokens:
        if token not in vocabulary.eos:
            yield from every_path(state.advance(token), vocabulary, (*prefix, token))


def accepts(state, vocabulary, text):
    for token in vocabulary.encode(text):
        if not state.permits(token):
            return False
        state = state.advance(token)
    return all(map(state.permits, vocabulary.eos))
