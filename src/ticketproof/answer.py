"""What a mode returns for a ticket."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

FinishReason = Literal["eos", "length", "error"]


@dataclass(frozen=True, slots=True)
class Confidence:
    ticket: float
    fields: Mapping[str, float]
    calibrated: bool
    needs_review: bool | None = None  # None when the mode has no refusal policy


@dataclass(frozen=True, slots=True)
class Answer:
    raw: str
    finish_reason: FinishReason
    error: str | None = None
    seconds: float | None = None  # a server's latency, or this ticket's share of its batch
    prompt_tokens: int | None = None
    answer_tokens: int | None = None
    token_ids: tuple[int, ...] | None = None  # only where `raw` does not give them back
    confidence: Confidence | None = None
    notes: tuple[str, ...] = ()
    retries: int = 0
    cached: bool = False
    prompt_hash: str | None = None  # of the prompt's tokens as sent to a local model

    @classmethod
    def failed(cls, error: str, seconds: float | None = None) -> Self:
        return cls("", "error", error, seconds)
