"""Open contracts through llguidance, with keys and listed values in their canonical tokens.

llguidance allows every tokenization of a valid text: `bill` and `ing` as well as `billing`. Among
listed values, that makes greedy choice depend on stray prefixes. So there, a token is permitted
only if the tokenizer would have produced it, as in the trie. In and before a free value, the mask
is llguidance's own.
"""

import codecs
from collections.abc import Iterator
from functools import cached_property, lru_cache, partial
from itertools import islice

import numpy as np
from llguidance import LLMatcher

from ticketproof.decoding.mask import DecodingError, Tokens
from ticketproof.decoding.outline import Outline, Place
from ticketproof.decoding.vocabulary import Vocabulary
from ticketproof.suite.schema import Schema
from ticketproof.text import first_line

_SPELLING_LOOKAHEAD = 8  # tokens; a wrong split comes to a dead end within its own word
_MOST_STEPS = 5000  # of a search for a way on; one that takes more is assumed to exist
_REMEMBERED_STATES = 4096


class Grammar:
    def __init__(self, grammar: str, root: Schema, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._new_matcher = partial(LLMatcher, vocabulary.tokenizer, grammar, log_level=0)
        self._matcher = self._new_matcher()
        self.state = lru_cache(_REMEMBERED_STATES)(partial(GrammarState, self))
        self.start = self.state((), Outline(Place([root], root)), 0)

    def mask(self, prefix: tuple[int, ...]) -> bytes:
        """llguidance's mask after `prefix`, a bit for each token."""
        for _ in range(2):
            # Never rolled back: after that, llguidance 1.9 can give the previous position's mask.
            matcher = self._matcher.deep_copy()
            matcher.consume_tokens(list(prefix))
            bits = matcher.compute_bitmask()
            if not matcher.is_error():  # it does not raise
                return bits
            if "NoExtension" in matcher.get_error():  # as after a map's last possible key
                return bytes(len(bits))
            # Copies share a lexer, which other answers may have filled.
            self._matcher = self._new_matcher()
        raise DecodingError(f"the grammar failed: {first_line(matcher.get_error())}")


class GrammarState:
    """The tokens from `anchor` on are canonical. Those before it are as the model wrote them."""

    def __init__(
        self, grammar: Grammar, prefix: tuple[int, ...], outline: Outline, anchor: int
    ) -> None:
        self._grammar = grammar
        self._vocabulary = grammar.vocabulary
        self._prefix = prefix
        self._outline = outline
        self._anchor = anchor
        self._verdicts: dict[int, bool] = {}  # whether it is canonical, by lookahead

    def allowed(self) -> Tokens:
        bits = np.frombuffer(self._mask, np.uint8)
        flags = np.unpackbits(bits, count=self._vocabulary.size, bitorder="little")
        return np.flatnonzero(flags.view(np.bool_))

    def permits(self, token: int) -> bool:
        return self._offers(token) and self._permits(token, bool(self._first_canonical))

    def forced(self) -> int | None:
        options = self._first_canonical or self.allowed()[:2].tolist()
        ends = self._vocabulary.eos.issuperset(options)
        return options[0] if len(options) == 1 or (options and ends) else None

    def advance(self, token: int) -> "GrammarState":
        permitted = token not in self._vocabulary.eos and self.permits(token)
        if permitted and (after := self._after(token, bool(self._first_canonical))):
            return after
        raise DecodingError(f"token {token} does not continue any answer")

    @cached_property
    def _mask(self) -> bytes:
        return self._grammar.mask(self._prefix)

    @cached_property
    def _first_canonical(self) -> list[int]:
        """Two canonical tokens, enough to know that there is a choice. None: any token will do."""
        tokens = () if self._outline.is_free else self._tokens()
        return list(islice((token for token in tokens if self._permits(token, True)), 2))

    def _offers(self, token: int) -> bool:
        return token < self._vocabulary.size and bool(self._mask[token // 8] >> token % 8 & 1)

    def _tokens(self) -> Iterator[int]:
        return map(int, self.allowed())

    def _after(self, token: int, canonical: bool) -> "GrammarState | None":
        prefix = (*self._prefix, token)
        if (outline := self._outline.after(self._vocabulary.spell([token]))) is None:
            return None
        return self._grammar.state(prefix, outline, self._anchor if canonical else len(prefix))

    def _permits(self, token: int, canonical: bool, depth: int = _SPELLING_LOOKAHEAD) -> bool:
        if token in self._vocabulary.eos:
            return True
        if (after := self._after(token, canonical)) is None:
            return False
        return (not canonical or after._is_canonical(depth)) and after._can_go_on

    def _is_canonical(self, depth: int) -> bool:
        """Whether the tokenizer would spell some answer with these tokens."""
        if depth not in self._verdicts:
            self._verdicts[depth] = self._is_spelled_so() and (
                not depth
                or self._outline.is_free
                or any(self._permits(token, True, depth - 1) for token in self._tokens())
            )
        return self._verdicts[depth]

    def _is_spelled_so(self) -> bool:
        tail = self._prefix[self._anchor :]
        spelled = self._vocabulary.spell(tail)
        text, whole_bytes = codecs.utf_8_decode(spelled, "replace", False)
        # Part of a character, and a run of spaces, are split according to what follows them.
        undecided = whole_bytes < len(spelled) or text[-1:].isspace()
        return undecided or self._vocabulary.encode(text) == tail

    @cached_property
    def _can_go_on(self) -> bool:
        """Whether some continuation gets clear of the outline's rules."""
        pending = [self]
        for _ in range(_MOST_STEPS):
            if not pending:
                return False
            if not (state := pending.pop())._outline.may_be_stuck:
                break
            # Byte by byte, so that each text is tried once rather than in each of its spellings.
            steps = list(filter(state._offers, self._vocabulary.single_bytes)) or state._tokens()
            pending += filter(None, (state._after(token, canonical=False) for token in steps))
        return True
