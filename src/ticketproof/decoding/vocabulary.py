"""Between an answer's text and its tokens."""

from collections.abc import Sequence
from functools import cached_property

from llguidance import LLTokenizer

from ticketproof.errors import TicketproofError


class Vocabulary:
    """One encoder for the trie and the grammar, so that they agree on what is canonical."""

    def __init__(self, tokenizer_json: str, eos: Sequence[int], logits: int | None = None) -> None:
        try:
            self.tokenizer = LLTokenizer(tokenizer_json, eos_token=list(eos))
        except ValueError as error:
            raise TicketproofError(f"the model's tokenizer is not supported: {error}") from None
        self.eos = frozenset(eos)
        # A model may have more logits than tokens, as Qwen does, or fewer, as Gemma 3 does.
        self.size = min(self.tokenizer.vocab_size, logits or self.tokenizer.vocab_size)

    @cached_property
    def single_bytes(self) -> list[int]:
        """A token for each byte. Those that close something come last."""
        found = {b: self.tokenizer.tokenize_bytes(bytes([b])) for b in range(0x20, 0xF5)}
        order = sorted(found, key=lambda byte: b'"}]'.find(byte))
        return [found[byte][0] for byte in order if self.spell(found[byte]) == bytes([byte])]

    def encode(self, text: str) -> tuple[int, ...]:
        """The canonical tokens of `text`. What looks like a control token stays text."""
        tokens = self.tokenizer.tokenize_str(text)
        if any(map(self.tokenizer.is_special_token, tokens)):
            return tuple(part for token in tokens for part in self._as_text(token))
        return tuple(tokens)

    def spell(self, tokens: Sequence[int]) -> bytes:
        return self.tokenizer.decode_bytes(list(tokens))

    def decode(self, tokens: Sequence[int]) -> str:
        return self.spell(tokens).decode(errors="replace")

    def round_trip(self, text: str) -> tuple[int, ...]:
        """The tokens of `text`, which must give it back unchanged."""
        tokens = self.encode(text.encode(errors="replace").decode())
        if (back := self.decode(tokens)) != text or self.eos.intersection(tokens):
            raise TicketproofError(
                f"the model's tokenizer cannot write {text!a}: it comes back as {back!a}"
            )
        return tokens

    def _as_text(self, token: int) -> list[int]:
        if not self.tokenizer.is_special_token(token):
            return [token]
        name = self.decode([token])
        return self.tokenizer.tokenize_str(name[:1]) + self.tokenizer.tokenize_str(name[1:])


def common_length(a: Sequence[int], b: Sequence[int]) -> int:
    """How many tokens two sequences start with alike."""
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
