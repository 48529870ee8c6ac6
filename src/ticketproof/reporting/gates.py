"""Holding runs to their suite's gates."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from ticketproof.reporting import wording
from ticketproof.scoring.run import Run
from ticketproof.suite.gates import Gate

Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class GateResult:
    suite: str
    mode: str
    gate: str
    status: Status
    reason: str

    def __str__(self) -> str:
        return f"{self.suite} {self.mode}, {self.gate}: {self.reason}"


def check_gates(runs: Sequence[Run], shortfall: str | None) -> Iterator[GateResult]:
    """The gates of one suite's runs. `shortfall` says why the session is not whole."""
    for gate in runs[0].options.gates:
        held = [run for run in runs if gate.mode in (None, run.mode)]
        for run in held:
            yield GateResult(run.suite, run.mode, str(gate), *_check(gate, run, shortfall))
        if gate.mode and not held:
            absent = _refused(shortfall) if shortfall else ("skipped", "the mode was not run")
            yield GateResult(runs[0].suite, gate.mode, str(gate), *absent)


def _check(gate: Gate, run: Run, shortfall: str | None) -> tuple[Status, str]:
    if gate.rule == "not_worse" and not run.baseline:
        return "skipped", "there is no baseline"
    if len(run.rows) < run.suite_size:
        return _refused(f"only {len(run.rows):,} of {run.suite_size:,} tickets were selected")
    if shortfall:
        return _refused(shortfall)
    return _not_worse(gate, run) if gate.rule == "not_worse" else _within_limit(gate, run)


def _refused(shortfall: str) -> tuple[Status, str]:
    return "failed", f"{shortfall}, and only a whole run can pass"


def _not_worse(gate: Gate, run: Run) -> tuple[Status, str]:
    comparison = run.against_baseline
    if not comparison or not (shift := comparison.shifts.get(gate.figure)):
        return "failed", f"no ticket can be compared with {run.baseline_name}"
    worse = shift.significant and shift.lost > shift.gained
    reason = f"{wording.outcome(shift)} against {run.baseline_name}"
    if comparison.left_out:
        reason += f", with {wording.counted(comparison.left_out, 'ticket')} not comparable"
    return "failed" if worse else "passed", reason


def _within_limit(gate: Gate, run: Run) -> tuple[Status, str]:
    totals = run.totals
    is_time = gate.figure.startswith("latency")
    if is_time and totals.events["cached"]:
        return "failed", "cached answers have no timings; run without the cache"
    if rate := totals.rates.get(gate.figure):
        value, shown = rate.value, f"{wording.percent(rate.value)} ({rate.count:,}/{rate.total:,})"
    elif gate.figure in totals.measures:
        value = totals.measures[gate.figure]
        shown = wording.duration(value) if is_time else wording.percent(value)
    else:
        return "failed", "these answers give no such figure"
    if gate.rule == "min" and value < gate.limit:
        return "failed", f"{shown} is below the floor"
    if gate.rule == "max" and value > gate.limit:
        return "failed", f"{shown} is above the ceiling"
    return "passed", shown
