"""What a mode returns for a ticket."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, Literal, Self

if TYPE_CHECKING:
    from ticketproof.suite import Contract

FinishReason = Literal["eos", "length", "error"]
UNFAMILIAR = "unlike any dev ticket"  # a note on an answer


@dataclass(frozen=True, slots=True)
class Prediction:
    """An answer as applications get it, and as their own functions may give it."""

    fields: dict[str, Any] | None  # None exactly when there is an error
    error: str | None = None
    confidence: float | None = None  # that every field is right; None if the mode cannot say
    field_confidence: Mapping[str, float] = field(default_factory=dict)
    needs_review: bool = True  # False only when the mode vouches for the answer
    unfamiliar: bool = False  # the ticket is unlike any in dev


@dataclass(frozen=True, slots=True)
class Confidence:
    ticket: float | None  # None when a function only says whether it needs review
    fields: Mapping[str, float]
    calibrated: bool
    needs_review: bool | None = None  # None when the mode has no policy on abstaining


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
    drafted: bool = False  # its snapshot served as a draft, so it took less than a first run does
    prompt_hash: str | None = None  # of the prompt's tokens as sent to a local model
    traceback: str | None = None  # of the exception behind `error`

    @classmethod
    def failed(cls, error: str, seconds: float | None = None) -> Self:
        return cls("", "error", error, seconds)

    def problem(self, contract: "Contract") -> str | None:
        """Why an application cannot use this answer; None if it fits and ended on EOS."""
        if self.finish_reason != "eos":
            return self.error or "the answer was cut by the token limit"
        if problem := contract.read(self.raw).problem:
            return f"the answer does not fit the contract: {problem}"
        return None

    def acts_like(self, other: "Answer") -> bool:
        """The same text and ending and, if both say so, the same need for review."""
        ours, theirs = self.confidence, other.confidence
        if ours and theirs and ours.needs_review != theirs.needs_review:
            return False
        return (self.raw, self.finish_reason) == (other.raw, other.finish_reason)

    def to_dict(self) -> dict[str, Any]:
        """The one form in which answers are cached, sent between processes and reported."""
        data = {name: getattr(self, name) for name in _PLAIN}
        if confidence := self.confidence:
            review = confidence.needs_review
            data |= {  # plain numbers, whatever a numerical library made them
                "confidence": None if confidence.ticket is None else float(confidence.ticket),
                "field_confidence": {name: float(p) for name, p in confidence.fields.items()},
                "calibrated": bool(confidence.calibrated),
                "needs_review": None if review is None else bool(review),
            }
        return data

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Other keys are ignored, and a missing or null one takes its default."""
        given = {name: data[name] for name in _PLAIN if data.get(name) is not None}
        given |= {name: tuple(given[name]) for name in ("token_ids", "notes") if name in given}
        ticket, review = data.get("confidence"), data.get("needs_review")
        if ticket is not None or review is not None:
            of_fields, calibrated = data.get("field_confidence") or {}, data.get("calibrated")
            given["confidence"] = Confidence(ticket, of_fields, calibrated is True, review)
        return cls(**given)


_PLAIN = [each.name for each in fields(Answer) if each.name != "confidence"]
