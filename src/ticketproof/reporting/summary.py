"""`summary.json`: the totals, and what produced them."""

from dataclasses import asdict
from typing import Any

from ticketproof.reporting.report import Report
from ticketproof.scoring.calibration import calibration_error
from ticketproof.scoring.comparison import Comparison
from ticketproof.scoring.run import Run
from ticketproof.scoring.statistics import Rate
from ticketproof.scoring.totals import COUNTS, Totals

FORMAT = 1


def summarize(report: Report) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "complete": report.complete,
        "partial": report.partial,
        "notes": list(report.notes),
        "runs": [summarize_run(run) for section in report.sections for run in section.runs],
        "comparisons": [
            summarize_comparison(pair) | {"against": pair.before.mode}
            for section in report.sections
            for pair in section.comparisons
        ],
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
        "split": run.split,
        "total": len(run.rows),
        "suite_size": run.suite_size,
        "counts": {name: rates[name].count for name in COUNTS},
        "fields": {
            name: {
                "gated": rates[f"fields.{name}"].count,
                "ungated": rates[f"ungated_fields.{name}"].count,
            }
            for name in run.contract.fields
        },
        "seconds": totals.seconds,
        "rates": {name: _rate(rate) for name, rate in rates.items()},
        "latency": totals.latency and asdict(totals.latency),
        "tokens": {kind: sum(counts) if counts else None for kind, counts in totals.tokens.items()},
        **totals.events,
        "confidence": _confidence(totals) if totals.reliability else None,
        "baseline": baseline and summarize_comparison(baseline) | {"against": run.baseline_name},
        "notes": list(run.notes),
        "provenance": dict(run.provenance),
        "schema": run.contract.schema,
    }


def summarize_comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "suite": comparison.after.suite,
        "mode": comparison.after.mode,
        "fixed": comparison.counts["fixed"],
        "broken": comparison.counts["broken"],
        "changed": comparison.counts["changed"],
        "p_value": comparison.p_value,
        "compared": len(comparison.pairs),
        "left_out": comparison.left_out,
        "figures": {
            name: {
                key: getattr(shift, key)
                for key in ("before", "after", "difference", "interval", "p_value")
            }
            for name, shift in comparison.shifts.items()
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
        "calibration_error": totals.measures["calibration_error"],
        "field_calibration_error": {
            name: calibration_error(filled)
            for name in totals.fields
            if (filled := totals.field_reliability(name))
        },
    }
