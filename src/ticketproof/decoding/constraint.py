"""From a contract to the first state of an answer. No label is involved."""

from ticketproof.decoding.bounds import compile_grammar
from ticketproof.decoding.grammar import Grammar
from ticketproof.decoding.mask import DecodingError, State
from ticketproof.decoding.trie import Trie
from ticketproof.decoding.vocabulary import Vocabulary
from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.suite import Contract
from ticketproof.suite.schema import listed_values, walk

TRIE_LIMIT = 1000  # answers; a contract with more goes to the grammar


def check_contract(contract: Contract) -> None:
    """Refuse what neither the trie nor the grammar can enforce. Needs no tokenizer."""
    if _listed(contract, TRIE_LIMIT) is None:
        compile_grammar(contract.root)


def constrain(contract: Contract, vocabulary: Vocabulary, trie_limit: int = TRIE_LIMIT) -> State:
    if answers := _listed(contract, trie_limit):
        return Trie.of(map(vocabulary.round_trip, answers), vocabulary.eos)
    for _, part in walk(contract.root):
        for value in [*(listed_values(part) or ()), *part.get("properties", ())]:
            text = compact(value)
            # llguidance would write the control token itself, and EOS would end the answer.
            if vocabulary.round_trip(text) != tuple(vocabulary.tokenizer.tokenize_str(text)):
                raise TicketproofError(
                    f"the grammar cannot write {text!a}: it holds one of the model's control tokens"
                )
    start = Grammar(compile_grammar(contract.root), contract.root, vocabulary).start
    try:
        start.allowed()
    except DecodingError as error:
        raise TicketproofError(str(error)) from None
    return start


def _listed(contract: Contract, limit: int) -> list[str] | None:
    if (answers := contract.answers(limit)) == []:
        raise TicketproofError("no answer fits the contract")
    return answers
