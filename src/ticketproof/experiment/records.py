"""What passes between processes, and into the cache. All of it converts to JSON."""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

from ticketproof.answer import Answer, Confidence

_ANSWER_FIELDS = [field.name for field in fields(Answer)]


@dataclass(frozen=True)
class Enrolment:
    """An examiner's word on a trial: what it read, who will answer, and for which tests."""

    request: tuple[str, str, str, str]
    provenance: dict[str, Any]
    model: str
    batch_size: int
    notes: list[str]
    tests: dict[str, int]  # each selected test's name, and the index of its ticket
    lacks_gated_mode: bool  # the selection left out a mode that the suite's gates cover


@dataclass(frozen=True, slots=True)
class Outcome:
    answer: Answer
    tie: bool = False
    failure: str | None = None  # why the ticket's test fails
    unrecorded: bool = False  # it fails for want of the same answer in the baseline
    notes: tuple[str, ...] = ()  # on the trial; each comes with one outcome only

    def dump(self) -> str:
        """All but the failure, which the test's own report carries."""
        return json.dumps([dump_answer(self.answer), self.tie, self.unrecorded, self.notes])

    @classmethod
    def load(cls, text: str) -> Self:
        answer, tie, unrecorded, notes = json.loads(text)
        return cls(load_answer(answer), tie, None, unrecorded, tuple(notes))


def dump_answer(answer: Answer) -> dict[str, Any]:
    data = {name: getattr(answer, name) for name in _ANSWER_FIELDS}
    if confidence := answer.confidence:
        review = confidence.needs_review
        data["confidence"] = [  # plain numbers, whatever a numerical library made them
            float(confidence.ticket),
            {name: float(value) for name, value in confidence.fields.items()},
            bool(confidence.calibrated),
            None if review is None else bool(review),
        ]
    return data


def load_answer(data: dict[str, Any]) -> Answer:
    token_ids, confidence = data["token_ids"], data["confidence"]
    restored: dict[str, Any] = {
        "token_ids": None if token_ids is None else tuple(token_ids),
        "confidence": confidence and Confidence(*confidence),
        "notes": tuple(data["notes"]),
    }
    return Answer(**data | restored)
