"""What a set of rows adds up to. Every ticket stays in every denominator."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import fmean, median, quantiles
from typing import TYPE_CHECKING

from ticketproof.scoring.calibration import Bin, bins, calibration_error
from ticketproof.scoring.statistics import Rate
from ticketproof.scoring.verdict import Verdict

if TYPE_CHECKING:
    from ticketproof.scoring.run import Row

Check = Callable[[Verdict], bool]

COUNTS: dict[str, Check] = {
    "json_valid": lambda verdict: verdict.json_valid,
    "schema_valid": lambda verdict: verdict.schema_valid,
    "eos": lambda verdict: verdict.eos,
    "truncated": lambda verdict: verdict.truncated,
    "errors": lambda verdict: verdict.errored,
    "exact": lambda verdict: verdict.exact,
}


def checks(fields: Collection[str]) -> dict[str, Check]:
    """Every figure that is a yes or a no for each ticket, by name."""
    return COUNTS | {
        f"{figure}.{name}": partial(_credited, name, credit)
        for figure, credit in (("fields", "gated"), ("ungated_fields", "ungated"))
        for name in fields
    }


def _credited(name: str, credit: str, verdict: Verdict) -> bool:
    return name in getattr(verdict, credit)


@dataclass(frozen=True)
class Latency:
    timed: int
    mean: float
    median: float
    p95: float


@dataclass(frozen=True)
class Totals:
    rows: Sequence["Row"]  # at least one
    fields: Collection[str]

    @cached_property
    def rates(self) -> dict[str, Rate]:
        verdicts = Counter(row.verdict for row in self.rows)
        tickets = len(self.rows)
        rates = {
            name: Rate(sum(n for verdict, n in verdicts.items() if check(verdict)), tickets)
            for name, check in checks(self.fields).items()
        }
        for figure in ("fields", "ungated_fields"):
            right = sum(rates[f"{figure}.{name}"].count for name in self.fields)
            rates[figure] = Rate(right, tickets, len(self.fields))
        return rates | self._refusal_rates()

    @cached_property
    def measures(self) -> dict[str, float]:
        """The figures that are not rates, where the answers give them."""
        found = {}
        if self.reliability:
            found["calibration_error"] = calibration_error(self.reliability)
        if latency := self.latency:
            found["latency_mean"] = latency.mean
            found["latency_median"] = latency.median
            found["latency_p95"] = latency.p95
        return found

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
            "retries": sum(row.answer.retries for row in self.rows),
            "ties": sum(row.tie for row in self.rows),
        }

    @cached_property
    def reliability(self) -> list[Bin]:
        return bins((c.ticket, r.verdict.exact) for r in self.rows if (c := r.answer.confidence))

    def field_reliability(self, name: str) -> list[Bin]:
        return bins(
            (confidence.fields[name], name in row.verdict.gated)
            for row in self.rows
            if (confidence := row.answer.confidence) and name in confidence.fields
        )

    @cached_property
    def calibrated(self) -> bool:
        return all(c.calibrated for row in self.rows if (c := row.answer.confidence))

    def _refusal_rates(self) -> dict[str, Rate]:
        decided = [
            (confidence.needs_review, row.verdict.exact)
            for row in self.rows
            if (confidence := row.answer.confidence) and confidence.needs_review is not None
        ]
        accepted = [exact for marked, exact in decided if not marked]
        rates = {"coverage": Rate(len(accepted), len(self.rows))} if decided else {}
        return rates | ({"precision": Rate(sum(accepted), len(accepted))} if accepted else {})


def overhead(base: Totals, other: Totals) -> float | None:
    """How much longer `other` took, as a share, on the tickets that both timed."""
    both = base.timings.keys() & other.timings.keys()
    spent = math.fsum(base.timings[name] for name in both)
    return math.fsum(other.timings[name] for name in both) / spent - 1 if spent else None


def _known(counts: Iterable[int | None]) -> list[int]:
    return [count for count in counts if count is not None]
