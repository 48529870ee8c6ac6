"""An answer as an application may use it: fields that fit the contract, or an error."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ticketproof.answer import Answer
from ticketproof.scoring.verdict import read
from ticketproof.suite import Contract


@dataclass(frozen=True, slots=True)
class Prediction:
    fields: dict[str, Any] | None  # None exactly when there is an error
    error: str | None = None
    confidence: float | None = None  # that every field is right; None if the mode cannot say
    field_confidence: Mapping[str, float] = field(default_factory=dict)
    needs_review: bool = True  # False only when the mode vouches for the answer


def to_prediction(answer: Answer, contract: Contract) -> Prediction:
    if answer.finish_reason != "eos":
        return Prediction(None, answer.error or "the answer was cut by the token limit")
    if problem := read(answer.raw, contract).problem:
        return Prediction(None, f"the answer does not fit the contract: {problem}")
    fields = json.loads(answer.raw)  # the caller's own copy
    if (sure := answer.confidence) is None:
        return Prediction(fields)
    return Prediction(fields, None, sure.ticket, dict(sure.fields), sure.needs_review is not False)
