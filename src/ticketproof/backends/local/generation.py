"""One answer in the making. Every decoding loop fills these."""

from dataclasses import dataclass, field

from ticketproof.answer import Answer, Confidence, FinishReason
from ticketproof.decoding import DecodingError, State, Vocabulary
from ticketproof.decoding.mask import Logits, choose
from ticketproof.files import digest


@dataclass(eq=False)
class Generation:
    prompt: list[int]
    state: State
    limit: int  # forced tokens and EOS count
    vocabulary: Vocabulary
    tokens: list[int] = field(default_factory=list)  # without EOS
    finish_reason: FinishReason | None = None
    error: str | None = None
    confidence: Confidence | None = None

    @property
    def longest(self) -> int:
        """The most tokens that the prompt and answer can come to."""
        return len(self.prompt) + self.limit

    def push(self, token: int) -> None:
        if token in self.vocabulary.eos:
            self.finish_reason = "eos"
            return
        self.state = self.state.advance(token)
        self.tokens.append(token)
        if len(self.tokens) >= self.limit:
            self.finish_reason = "length"

    def push_forced(self) -> bool:
        """Take the tokens that the contract forces, and say whether a choice remains."""
        try:
            while not self.finish_reason and (token := self.state.forced()) is not None:
                self.push(token)
        except DecodingError as error:
            self.fail(str(error))
        return not self.finish_reason

    def push_best(self, logits: Logits) -> None:
        """Take the best permitted token, given logits for the whole vocabulary."""
        try:
            self.push(choose(self.state, logits))
        except DecodingError as error:
            self.fail(str(error))

    def restart(self, state: State) -> None:
        self.state, self.tokens, self.finish_reason, self.error = state, [], None, None

    def fail(self, error: str) -> None:
        self.finish_reason, self.error = "error", error

    def answer(self) -> Answer:
        assert self.finish_reason
        raw = self.vocabulary.decode(self.tokens)
        tokens = tuple(self.tokens)
        return Answer(
            raw,
            self.finish_reason,
            self.error,
            prompt_tokens=len(self.prompt),
            prompt_hash=digest(self.prompt),
            answer_tokens=len(tokens) + (self.finish_reason == "eos"),
            token_ids=None if self.vocabulary.encode(raw) == tokens else tokens,
            confidence=self.confidence,
        )
