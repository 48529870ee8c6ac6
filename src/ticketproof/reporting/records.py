"""The rows of `answers.jsonl`, written and read."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from ticketproof.answer import Answer, Confidence, FinishReason
from ticketproof.scoring.run import Run
from ticketproof.strict import compact

_FINISH_REASONS: dict[str, FinishReason] = {
    "eos": "eos",
    "stop": "eos",
    "length": "length",
    "error": "error",
}


def records(run: Run) -> Iterator[dict[str, Any]]:
    baseline = run.against_baseline
    for row in run.rows:
        ticket, answer, verdict = row.ticket, row.answer, row.verdict
        record = {
            "suite": run.suite,
            "mode": run.mode,
            "id": ticket.id,
            "text": ticket.text,
            "expected": ticket.expected,
            "raw": answer.raw,
            "finish_reason": answer.finish_reason,
            "error": answer.error,
            "seconds": None if answer.cached else answer.seconds,
            "json_valid": verdict.json_valid,
            "schema_valid": verdict.schema_valid,
            "eos": verdict.eos,
            "truncated": verdict.truncated,
            "exact": verdict.exact,
            "gated": verdict.gated,
            "ungated": verdict.ungated,
            "prompt_tokens": answer.prompt_tokens,
            "answer_tokens": answer.answer_tokens,
            "retries": answer.retries,
            "cached": answer.cached,
            "tie": row.tie,
            "notes": answer.notes,
            "columns": ticket.columns,
        }
        if confidence := answer.confidence:
            record["confidence"] = confidence.ticket
            record["field_confidence"] = dict(confidence.fields)
            record["calibrated"] = confidence.calibrated
            record["needs_review"] = confidence.needs_review
        if baseline and (change := baseline.changes.get(ticket.id)):
            record["change"] = change
            record["baseline_raw"] = baseline.pairs[ticket.id][0].answer.raw
        yield record


def answer_in(record: Mapping[str, Any]) -> Answer:
    """The answer in a row, ours or made elsewhere. `ValueError` says what is wrong with it."""
    raw = _optional(record, "raw", str, "the model's text, as a string")
    error = _error(record)
    return Answer(
        raw or "",
        "error" if error else _FINISH_REASONS[record["finish_reason"].strip().lower()],
        error,
        _number(record, "seconds"),
        _count(record, "prompt_tokens"),
        _count(record, "answer_tokens"),
        confidence=None if record.get("confidence") is None else _confidence(record),
        notes=tuple(map(str, notes)) if isinstance(notes := record.get("notes"), list) else (),
        retries=_count(record, "retries") or 0,
        cached=record.get("cached") is True,
    )


def _error(record: Mapping[str, Any]) -> str | None:
    """Why the row is an error, by the rules for a server's reply."""
    if error := record.get("error"):
        return error if isinstance(error, str) else compact(error)
    reason = required(record, "finish_reason")
    if reason is None:
        return "no finish reason"
    if (name := str(reason).strip().lower()) not in _FINISH_REASONS:
        known = ", ".join(_FINISH_REASONS)
        raise ValueError(f'"finish_reason" is {compact(reason)[:60]}; it must be one of {known}')
    if name == "error":
        return "no cause was given"
    return "no text" if required(record, "raw") is None else None


def _confidence(record: Mapping[str, Any]) -> Confidence:
    fields = _optional(record, "field_confidence", dict, "an object") or {}
    return Confidence(
        _number(record, "confidence", most=1) or 0.0,
        {name: share for name in fields if (share := _number(fields, name, most=1)) is not None},
        record.get("calibrated") is True,
        _optional(record, "needs_review", bool, "true or false"),
    )


def required(record: Mapping[str, Any], key: str) -> Any:
    if key not in record:
        raise ValueError(f'"{key}" is missing; the line has {compact(list(record))[:200]}')
    return record[key]


def _optional(record: Mapping[str, Any], key: str, kind: type, wanted: str) -> Any:
    if (value := record.get(key)) is not None and type(value) is not kind:
        raise ValueError(f'"{key}" must be {wanted}')
    return value


def _number(record: Mapping[str, Any], key: str, most: float = 1e9) -> float | None:
    if (value := record.get(key)) is None:
        return None
    if type(value) not in (int, float) or not 0 <= value <= most:
        raise ValueError(f'"{key}" must be a number from 0 to {most:,.0f}')
    return float(value)


def _count(record: Mapping[str, Any], key: str) -> int | None:
    return None if (number := _number(record, key)) is None else math.floor(number)
