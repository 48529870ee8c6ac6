"""One answer in the making, and the plain loops that fill it: alone, or in a padded batch."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field

import torch
from transformers import (
    Cache,
    GenerationConfig,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedModel,
)

from ticketproof.answer import Answer, Confidence, FinishReason
from ticketproof.backends.local.head import Given, Outcome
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
    draft: list[int] = field(default_factory=list)  # a guess at its tokens, and then EOS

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

    def take(self, choice: Outcome) -> None:
        if isinstance(choice, DecodingError):
            self.fail(str(choice))
        else:
            self.push(choice.token)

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
            drafted=bool(self.draft),
        )


def decode_one(model: PreTrainedModel, generation: Generation) -> None:
    unseen, cache = generation.prompt, None
    while not generation.finish_reason:
        logits, cache = step(model, unseen, cache)
        generation.push_best(logits)
        unseen = generation.tokens[-1:]


@torch.inference_mode()
def step(model: PreTrainedModel, unseen: list[int], cache: Cache | None) -> tuple[Logits, Cache]:
    tokens = torch.tensor([unseen], device=model.device)
    output = model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
    return output.logits[0, -1].float().cpu().numpy(), output.cache


@torch.inference_mode()
def logits_along(
    model: PreTrainedModel, unseen: list[int], tokens: list[int], cache: Cache | None
) -> Logits:
    """The logits before each of `tokens`, and after the last: [len(tokens) + 1, vocabulary]."""
    count = len(tokens) + 1
    sequence = torch.tensor([unseen + tokens], device=model.device)
    logits: torch.Tensor = model(sequence, cache=deepcopy(cache), logits_to_keep=count).logits
    return logits[0, -count:].float().cpu().numpy()


class _Steering(LogitsProcessor):
    """Lets each generation choose, then leaves `generate` only that token."""

    def __init__(self, generations: Sequence[Generation], eos: int) -> None:
        self._generations = generations
        self._eos = eos

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        rows = [row for row, each in enumerate(self._generations) if not each.finish_reason]
        states = [self._generations[row].state for row in rows]
        for row, choice in zip(rows, Given(len(scores)).choose(scores[rows], states), strict=True):
            self._generations[row].take(choice)
        chosen = [[self._eos if g.finish_reason else g.tokens[-1]] for g in self._generations]
        index = torch.tensor(chosen, device=scores.device)
        return torch.full_like(scores, -torch.inf).scatter(1, index, 0.0)


def decode_padded(model: PreTrainedModel, generations: Sequence[Generation]) -> None:
    eos = min(generations[0].vocabulary.eos)
    width = max(len(generation.prompt) for generation in generations)
    padded = [[-1] * (width - len(g.prompt)) + g.prompt for g in generations]
    tokens = torch.tensor(padded, device=model.device)
    model.generate(  # type: ignore[operator]
        tokens.where(tokens >= 0, eos),
        attention_mask=(tokens >= 0).long(),
        logits_processor=LogitsProcessorList([_Steering(generations, eos)]),
        generation_config=GenerationConfig(
            max_new_tokens=max(g.limit for g in generations), eos_token_id=eos, pad_token_id=eos
        ),
    )
