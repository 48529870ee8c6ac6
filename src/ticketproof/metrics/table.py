"""The one table of metrics, which totals, comparisons, gates and reports all read.

Every ticket stays in every denominator.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean, median, quantiles
from typing import TYPE_CHECKING

from ticketproof.metrics.labels import FieldScores, label_name, score_fields
from ticketproof.metrics.statistics import Bin, Rate, bins, calibration_error
from ticketproof.metrics.verdict import Verdict
from ticketproof.strict import compact
from ticketproof.text import duration, percent

if TYPE_CHECKING:
    from ticketproof.metrics.run import Row
    from ticketproof.suite import Contract

Check = Callable[[Verdict], bool]


@dataclass(frozen=True)
class Metric:
    label: str
    compute: Callable[["Totals"], Rate | float | None]  # None where the answers do not give it
    check: Check | None = None  # a yes or a no for each ticket, so that two runs can be paired
    is_time: bool = False  # in seconds; any other metric is a share
    higher_is_better: bool = True

    def show(self, value: float) -> str:
        return duration(value) if self.is_time else percent(value)


def _share(label: str, check: Check, higher_is_better: bool = True) -> Metric:
    return Metric(label, lambda totals: totals.rate(check), check, False, higher_is_better)


def _credited(credit: str, name: str, verdict: Verdict) -> bool:
    return name in getattr(verdict, credit)


def _field_credit(credit: str, totals: "Totals") -> Rate:
    right = sum(totals.rate(partial(_credited, credit, name)).count for name in totals.fields)
    return Rate(right, len(totals.rows), len(totals.fields))


def _f1(average: str, name: str, totals: "Totals") -> float | None:
    scores = totals.field_scores[name]
    if scores.kind == "open" or not scores.labels:
        return None
    return scores.macro()[2] if average == "macro" else scores.micro_f1


def _recall(name: str, label: str, totals: "Totals") -> Rate | None:
    score = totals.field_scores[name].by_name.get(label)
    return score.recall if score else None


def _coverage(totals: "Totals") -> Rate | None:
    return None if totals.accepted is None else Rate(len(totals.accepted), len(totals.rows))


def _precision(totals: "Totals") -> Rate | None:
    return Rate(sum(totals.accepted), len(totals.accepted)) if totals.accepted else None


def _calibration_error(totals: "Totals") -> float | None:
    return calibration_error(totals.reliability) if totals.reliability else None


def _latency(statistic: str) -> Metric:
    def compute(totals: "Totals") -> float | None:
        return getattr(totals.latency, statistic, None)

    return Metric(f"latency {statistic}", compute, is_time=True, higher_is_better=False)


COUNTS = {
    "json_valid": _share("JSON-valid", lambda verdict: verdict.json_valid),
    "schema_valid": _share("schema-valid", lambda verdict: verdict.schema_valid),
    "eos": _share("ended on EOS", lambda verdict: verdict.eos),
    "truncated": _share("truncated", lambda verdict: verdict.truncated, higher_is_better=False),
    "errors": _share("errors", lambda verdict: verdict.errored, higher_is_better=False),
    "exact": _share("exact", lambda verdict: verdict.exact),
}


def metrics(fields: Collection[str]) -> dict[str, Metric]:
    """By name, in the order of the reports, for a contract with these fields."""
    return {
        **COUNTS,
        "fields": Metric("fields, gated", partial(_field_credit, "gated")),
        **{f"fields.{f}": _share(f, partial(_credited, "gated", f)) for f in fields},
        "ungated_fields": Metric("fields, ungated", partial(_field_credit, "ungated")),
        **{
            f"ungated_fields.{f}": _share(f"{f}, ungated", partial(_credited, "ungated", f))
            for f in fields
        },
        **{
            f"{average}_f1.{f}": Metric(f"{f}, {average} F1", partial(_f1, average, f))
            for f in fields
            for average in ("macro", "micro")
        },
        "coverage": Metric("coverage", _coverage),
        "precision": Metric("precision if accepted", _precision),
        "calibration_error": Metric(
            "calibration error", _calibration_error, higher_is_better=False
        ),
        **{f"latency_{statistic}": _latency(statistic) for statistic in ("mean", "median", "p95")},
    }


def gateable(contract: "Contract") -> dict[str, Metric]:
    """The table, with each listed label's recall, and with no F1 for a field that has no labels."""
    found = metrics(contract.scored)
    for name in contract.scored:
        if contract.kind(name) == "open":
            del found[f"macro_f1.{name}"], found[f"micro_f1.{name}"]
            continue
        for label in (label_name(compact(value)) for value in contract.labels(name) or ()):
            found[f"recall.{name}.{label}"] = Metric(label, partial(_recall, name, label))
    return found


@dataclass(frozen=True)
class Latency:
    timed: int
    mean: float
    median: float
    p95: float


@dataclass(frozen=True)
class Totals:
    rows: Sequence["Row"]  # at least one
    contract: "Contract"

    @property
    def fields(self) -> Collection[str]:
        return self.contract.scored

    @cached_property
    def field_scores(self) -> dict[str, FieldScores]:
        return score_fields(self.rows, self.contract)

    @cached_property
    def values(self) -> dict[str, Rate | float]:
        """Each metric that these answers give."""
        found = {name: metric.compute(self) for name, metric in metrics(self.fields).items()}
        return {name: value for name, value in found.items() if value is not None}

    @cached_property
    def rates(self) -> dict[str, Rate]:
        return {name: value for name, value in self.values.items() if isinstance(value, Rate)}

    def rate(self, check: Check) -> Rate:
        return Rate(
            sum(n for verdict, n in self._verdicts.items() if check(verdict)), len(self.rows)
        )

    @cached_property
    def accepted(self) -> list[bool] | None:
        """Whether each answer that needs no review is exact. None if the mode never says."""
        decided = [
            (confidence.needs_review, row.verdict.exact)
            for row in self.rows
            if (confidence := row.answer.confidence) and confidence.needs_review is not None
        ]
        return [exact for marked, exact in decided if not marked] if decided else None

    @cached_property
    def timings(self) -> dict[str, float]:
        """Seconds by ticket id, of today's answers. A dead server's errors would look quick."""
        return {
            row.ticket.id: row.answer.seconds
            for row in self.rows
            if row.answer.seconds is not None and not (row.answer.cached or row.verdict.errored)
        }

    @property
    def seconds(self) -> float:
        return math.fsum(row.answer.seconds or 0 for row in self.rows if not row.answer.cached)

    @cached_property
    def latency(self) -> Latency | None:
        if not (times := sorted(self.timings.values())):
            return None
        p95 = quantiles(times, n=20, method="inclusive")[-1] if times[1:] else times[0]
        return Latency(len(times), fmean(times), median(times), p95)

    @cached_property
    def tokens(self) -> dict[str, list[int]]:
        """The token counts of the prompts and of the answers, where they are known."""
        return {
            "prompt": _known(row.answer.prompt_tokens for row in self.rows),
            "answer": _known(row.answer.answer_tokens for row in self.rows),
        }

    @cached_property
    def events(self) -> dict[str, int]:
        return {
            "cached": sum(row.answer.cached for row in self.rows),
            "drafted": sum(row.answer.drafted for row in self.rows),
            "retries": sum(row.answer.retries for row in self.rows),
            "ties": sum(row.tie for row in self.rows),
        }

    @cached_property
    def reliability(self) -> list[Bin]:
        stated = ((c.ticket, r.verdict.exact) for r in self.rows if (c := r.answer.confidence))
        return bins((chance, exact) for chance, exact in stated if chance is not None)

    def field_reliability(self, name: str) -> list[Bin]:
        return bins(
            (confidence.fields[name], name in row.verdict.gated)
            for row in self.rows
            if (confidence := row.answer.confidence) and name in confidence.fields
        )

    @cached_property
    def calibrated(self) -> bool:
        return all(c.calibrated for row in self.rows if (c := row.answer.confidence))

    @cached_property
    def _verdicts(self) -> Counter[Verdict]:
        return Counter(row.verdict for row in self.rows)


def overhead(base: Totals, other: Totals) -> float | None:
    """How much longer `other` took, as a share, on the tickets that both timed."""
    both = base.timings.keys() & other.timings.keys()
    spent = math.fsum(base.timings[name] for name in both)
    return math.fsum(other.timings[name] for name in both) / spent - 1 if spent else None


def _known(counts: Iterable[int | None]) -> list[int]:
    return [count for count in counts if count is not None]
