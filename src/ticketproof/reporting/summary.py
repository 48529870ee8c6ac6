"""What `summary.json` and `answers.jsonl` hold."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from ticketproof.answer import Answer, FinishReason
from ticketproof.metrics.comparison import Comparison
from ticketproof.metrics.run import Run
from ticketproof.metrics.statistics import Rate, calibration_error
from ticketproof.metrics.table import COUNTS, Totals
from ticketproof.reporting.report import Rank, Report
from ticketproof.strict import compact
from ticketproof.suite import Contract

FORMAT = 1

_FINISH_REASONS: dict[str, FinishReason] = {
    "eos": "eos",
    "stop": "eos",
    "length": "length",
    "error": "error",
}
_VERDICTS = ("json_valid", "schema_valid", "eos", "truncated", "exact", "gated", "ungated")
_NOT_REPORTED = ("token_ids", "prompt_hash", "traceback")
_COUNTED = ("prompt_tokens", "answer_tokens", "retries")
_SHARE = {"type": ["number", "null"], "minimum": 0, "maximum": 1}
_ROW = Contract(
    {
        "properties": {
            "raw": {"type": ["string", "null"]},
            **dict.fromkeys(("seconds", *_COUNTED), _SHARE | {"maximum": 10**9}),
            "confidence": _SHARE,
            "field_confidence": {"type": ["object", "null"], "additionalProperties": _SHARE},
            "needs_review": {"type": ["boolean", "null"]},
        }
    }
)


def summarize(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "complete": report.complete,
        "partial": report.partial,
        "notes": list(report.notes),
        "runs": [summarize_run(run) for section in report.sections for run in section.runs],
        "edits": {part.suite: part.edits for part in report.sections if part.edits},
        "comparisons": [
            summarize_comparison(pair) | {"against": pair.before.mode}
            for section in report.sections
            for pair in section.comparisons
        ],
        "ranking": {part.suite: list(map(_rank, part.ranking)) for part in report.sections},
        "overhead": {s.suite: s.overhead for s in report.sections if s.overhead is not None},
        "gates": [asdict(result) for result in report.gates],
    }


def summarize_run(run: Run) -> dict[str, Any]:
    totals, rates = run.totals, run.totals.rates
    baseline = run.against_baseline
    return {
        "suite": run.suite,
        "model": run.model,
        "mode": run.mode,
        "prompt": run.prompt,
        "examples": run.examples,
        "variant": run.variant,
        "split": run.split,
        "total": len(run.rows),
        "suite_size": run.suite_size,
        "dev_copies": run.dev_copies,
        "counts": {name: rates[name].count for name in COUNTS},
        "fields": {
            name: {
                "gated": rates[f"fields.{name}"].count,
                "ungated": rates[f"ungated_fields.{name}"].count,
            }
            for name in run.contract.scored
        },
        **_label_metrics(totals),
        "seconds": totals.seconds,
        "rates": {name: _rate(rate) for name, rate in rates.items()},
        "latency": totals.latency and asdict(totals.latency),
        "tokens": {kind: sum(counts) if counts else None for kind, counts in totals.tokens.items()},
        **totals.events,
        "confidence": _confidence(totals)
        if totals.reliability or totals.accepted is not None
        else None,
        "baseline": baseline and summarize_comparison(baseline) | {"against": run.baseline_name},
        "notes": list(run.notes),
        "provenance": dict(run.provenance),
        "schema": run.contract.schema,
        "scoring": dict(run.contract.scoring.rules),
    }


def summarize_comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "suite": comparison.after.suite,
        "mode": comparison.after.mode,
        "variant": comparison.after.variant,
        "fixed": comparison.counts["fixed"],
        "broken": comparison.counts["broken"],
        "changed": comparison.counts["changed"],
        "p_value": comparison.p_value,
        "compared": len(comparison.pairs),
        "left_out": comparison.left_out,
        "tickets": asdict(comparison.edits),
        "figures": {
            name: {
                key: getattr(shift, key)
                for key in ("before", "after", "difference", "interval", "p_value")
            }
            for name, shift in comparison.shifts.items()
        },
    }


def _rank(rank: Rank) -> dict[str, Any]:
    run, pair = rank.run, rank.against_best
    return {
        **{key: getattr(run, key) for key in ("mode", "model", "prompt", "examples", "variant")},
        "exact": run.totals.rates["exact"].value,
        "only_here": pair and pair.counts["fixed"],
        "only_in_best": pair and pair.counts["broken"],
        "p_value": pair and pair.p_value,
        "p_holm": pair and rank.p_holm,
    }


def _label_metrics(totals: Totals) -> dict[str, Any]:
    """By field and then by label, as gates name them."""
    labelled = {f: s for f, s in totals.field_scores.items() if f"macro_f1.{f}" in totals.values}
    return {
        **{
            key: {f: totals.values[f"{key}.{f}"] for f in labelled}
            for key in ("macro_f1", "micro_f1")
        },
        "recall": {
            name: {
                label: each.recall.value for label, each in scores.by_name.items() if each.recall
            }
            for name, scores in labelled.items()
        },
        "labels": {
            name: {
                label: {"expected": each.expected, "given": each.given, "right": each.right}
                | {"precision": each.precision and each.precision.value}
                | {"recall": each.recall and each.recall.value, "f1": each.f1}
                for label, each in scores.by_name.items()
            }
            for name, scores in labelled.items()
        },
    }


def _rate(rate: Rate) -> dict[str, Any]:
    return {"count": rate.count, "of": rate.total, "rate": rate.value, "interval": rate.interval}


def _confidence(totals: Totals) -> dict[str, Any]:
    rates = totals.rates
    return {
        "calibrated": totals.calibrated,
        **{
            name: rates[name].value if name in rates else None for name in ("coverage", "precision")
        },
        "calibration_error": totals.values.get("calibration_error"),
        "field_calibration_error": {
            name: calibration_error(filled)
            for name in totals.fields
            if (filled := totals.field_reliability(name))
        },
    }


def records(run: Run) -> Iterator[dict[str, Any]]:
    baseline = run.against_baseline
    names: dict[str, Any] = {key: getattr(run, key) for key in ("suite", "mode", "model", "prompt")}
    names |= {"variant": run.variant} if run.variant else {}
    for row in run.rows:
        ticket, answer, verdict = row.ticket, row.answer, row.verdict
        record = names | {"id": ticket.id, "text": ticket.text, "expected": ticket.expected}
        record |= answer.to_dict()
        record |= {name: getattr(verdict, name) for name in _VERDICTS}
        record |= {"tie": row.tie, "columns": ticket.columns}
        for name in _NOT_REPORTED:
            del record[name]
        if baseline and (change := baseline.changes.get(ticket.id)):
            record["change"] = change
            record["baseline_raw"] = baseline.pairs[ticket.id][0].answer.raw
        yield record


def answer_in(record: Mapping[str, Any]) -> Answer:
    """The answer in a row, ours or made elsewhere. `ValueError` says what is wrong with it."""
    if isinstance(record.get("raw"), dict):  # it parsed, so it was whole
        record = {"finish_reason": "eos", **record, "raw": compact(record["raw"])}
    if problem := _ROW.problem(record):
        raise ValueError(problem)
    error = _error(record)
    reason = "error" if error else _FINISH_REASONS[record["finish_reason"].strip().lower()]
    known = {name: record.get(name) for name in _ROW.fields}
    counts = {name: int(record[name]) for name in _COUNTED if record.get(name) is not None}
    notes = record.get("notes")
    return Answer.from_dict(
        known
        | counts
        | {"raw": record.get("raw") or "", "finish_reason": reason, "error": error}
        | {"notes": list(map(str, notes)) if isinstance(notes, list) else None}
        | {name: record.get(name) is True for name in ("cached", "drafted", "calibrated")}
        | {"field_confidence": _stated(record.get("field_confidence") or {})}
    )


def _stated(shares: Mapping[str, float | None]) -> dict[str, float]:
    return {name: share for name, share in shares.items() if share is not None}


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


def required(record: Mapping[str, Any], key: str) -> Any:
    if key not in record:
        raise ValueError(f'"{key}" is missing; the line has {compact(list(record))[:200]}')
    return record[key]
