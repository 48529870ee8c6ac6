"""Open contracts through llguidance, kept to the tokens that a trie would offer.

llguidance allows every tokenization of a valid text: `"`, `":` and `":"` alike. A model that is
let onto a spelling it never saw in training answers differently. So a token is permitted only
if the tokenizer would have produced it for some valid continuation.
"""

import codecs
import re
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np
from llguidance import LLMatcher

from ticketproof.decoding.outline import repeats_key
from ticketproof.decoding.state import DecodingError, Tokens
from ticketproof.decoding.vocabulary import Vocabulary, common_length
from ticketproof.text import first_line

LOOKAHEAD = 8  # tokens; a wrong split comes to a dead end within its own word
_REMEMBERED_STATES = 8192
_NEGATIVE_ZERO = re.compile(r'(?<!\\)":-0[,}]')  # a second spelling of 0


class Grammar:
    """One matcher, rolled back and forth between the prefixes that states ask about."""

    def __init__(self, grammar: str, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._fresh = LLMatcher(vocabulary.tokenizer, grammar, log_level=0)
        self._matcher = self._fresh.deep_copy()
        self._prefix: tuple[int, ...] = ()
        self.state = lru_cache(_REMEMBERED_STATES)(self._state)

    def start(self) -> "GrammarState":
        return self.state((), 0)

    def bits(self, prefix: tuple[int, ...]) -> bytes:
        """llguidance's mask after `prefix`, a bit for each token."""
        kept = common_length(self._prefix, prefix)
        self._matcher.rollback(len(self._prefix) - kept)
        self._matcher.consume_tokens(list(prefix[kept:]))
        self._prefix = prefix
        bits = self._matcher.compute_bitmask()
        if self._matcher.is_error():  # it does not raise, and never recovers
            cause = first_line(self._matcher.get_error())
            self._matcher, self._prefix = self._fresh.deep_copy(), ()
            raise DecodingError(f"the grammar failed: {cause}")
        return bits

    def _state(self, prefix: tuple[int, ...], anchor: int) -> "GrammarState":
        return GrammarState(self, prefix, anchor)


class GrammarState:
    """Tokens from `anchor` on are canonical. Free text before it is as the model wrote it."""

    def __init__(self, grammar: Grammar, prefix: tuple[int, ...], anchor: int) -> None:
        self._grammar = grammar
        self._vocabulary = grammar.vocabulary
        self._prefix = prefix
        self._anchor = anchor
        self._verdicts: dict[tuple[int, int], bool] = {}

    def allowed(self) -> Tokens:
        return self._unpack() if self._few is None else self._few

    def permits(self, token: int) -> bool:
        if not self._bits[token // 8] >> token % 8 & 1:
            return False
        if self._first_canonical:
            return self._leads_on(token, LOOKAHEAD)
        return not self._repeats_key((*self._prefix, token))

    def forced(self) -> int | None:
        if self._few is None:
            return None
        options = self._first_canonical or self._few.tolist()
        return options[0] if len(options) == 1 or self._vocabulary.eos.issuperset(options) else None

    def advance(self, token: int) -> "GrammarState":
        if token in self._vocabulary.eos or not self.permits(token):
            raise DecodingError(f"token {token} does not continue any answer")
        prefix = (*self._prefix, token)
        return self._grammar.state(prefix, self._anchor if self._first_canonical else len(prefix))

    @cached_property
    def _bits(self) -> bytes:
        return self._grammar.bits(self._prefix)

    @cached_property
    def _few(self) -> Tokens | None:
        """The allowed tokens; None in free text, where much of the vocabulary may come."""
        tokens = self._unpack()
        return tokens if len(tokens) <= self._vocabulary.size // 4 else None

    @cached_property
    def _first_canonical(self) -> list[int]:
        """Two canonical tokens, enough to know that there is a choice. None: no filter applies."""
        tokens = [] if self._few is None else self._few.tolist()
        return list(islice((token for token in tokens if self._leads_on(token, LOOKAHEAD)), 2))

    def _unpack(self) -> Tokens:
        flags = np.unpackbits(np.frombuffer(self._bits, np.uint8), bitorder="little")
        return np.flatnonzero(flags.view(np.bool_))

    def _leads_on(self, token: int, depth: int) -> bool:
        if token in self._vocabulary.eos:
            return True
        if (token, depth) not in self._verdicts:
            self._verdicts[token, depth] = self._search((*self._prefix, token), depth)
        return self._verdicts[token, depth]

    def _search(self, prefix: tuple[int, ...], depth: int) -> bool:
        tail = prefix[self._anchor :]
        spelled = self._vocabulary.spell(tail)
        text, whole_bytes = codecs.utf_8_decode(spelled, "replace", False)
        mid_character = whole_bytes < len(spelled)
        if not mid_character and self._vocabulary.encode(text) != tail:
            return False
        if _NEGATIVE_ZERO.search(text) or self._repeats_key(prefix):
            return False
        if not depth:
            return True
        after = self._grammar.state(prefix, self._anchor)
        if after._few is None or (mid_character and len(after._few) >= 64):  # any character
            return True
        return any(after._leads_on(token, depth - 1) for token in after._few.tolist())

    def _repeats_key(self, prefix: tuple[int, ...]) -> bool:
        """llguidance lets a map hold a key twice, which the strict decoder refuses."""
        if b'"' not in self._vocabulary.spell(prefix[-1:]):
            return False
        return repeats_key(self._vocabulary.decode(prefix))
