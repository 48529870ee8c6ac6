"""What a run must reach to pass: the `[gates]` of `suite.toml`, as they are and as they were.

A gate passes only when it was shown to hold.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal

from ticketproof.files import digest
from ticketproof.metrics.statistics import Rate
from ticketproof.metrics.table import Metric, gateable
from ticketproof.modes import MODES
from ticketproof.text import counted, printable, some

if TYPE_CHECKING:
    from ticketproof.metrics.run import Run
    from ticketproof.suite import Contract

ACCEPTED = "ticketproof-accepted.txt"  # at the top of the repository
RULES = ("min", "max", "not_worse")
Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Gate:
    mode: str | None  # None: every mode that runs
    rule: str
    metric: str
    limit: float = 0.0  # of `min` and `max`

    @property
    def is_on_time(self) -> bool:
        return self.metric.startswith("latency_")

    def covers(self, mode: str) -> bool:
        return self.mode is None or self.mode.casefold() == mode.casefold()

    def __str__(self) -> str:
        if self.rule == "not_worse":
            return f"not_worse on {self.metric}"
        return f"{self.rule}.{self.metric} = {self.limit:g}"


def parse_gates(table: Any, contract: "Contract") -> tuple[Gate, ...]:
    """The gates of a `[gates]` table, or `ValueError` naming the key that is wrong."""
    return tuple(_gates(table, None, gateable(contract) if table else {}))


def _gates(table: Any, mode: str | None, known: dict[str, Metric]) -> Iterator[Gate]:
    place = f"gates.{mode}" if mode else "gates"
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table, such as [{place}] with min.exact = 0.8")
    paired = [name for name, m in known.items() if m.check and m.higher_is_better]
    for key, value in table.items():
        if mode is None and (key in MODES or _may_name_a_function(key, value)):
            yield from _gates(value, key, known)
        elif key == "not_worse":
            names = ["exact"] * value if isinstance(value, bool) else value
            if not isinstance(names, list):
                raise ValueError(f"{place}.not_worse must be true, false or a list of metrics")
            for name in names:
                yield Gate(mode, key, _known(name, paired, f"{place}.not_worse"))
        elif key in RULES:
            if not isinstance(value, dict):
                raise ValueError(f"{place}.{key} must name a metric, as in {key}.exact = 0.8")
            for name, limit in _flattened(value):
                metric = known[_known(name, list(known), f"{place}.{key}")]
                yield Gate(mode, key, name, _limit(limit, metric, f"{place}.{key}.{name}"))
        else:
            modes = "" if mode else f", or a table for your function or one of {', '.join(MODES)}"
            raise ValueError(
                f"{place}: unknown key {key!r}; write min.METRIC, max.METRIC or not_worse{modes}"
            )


def _may_name_a_function(key: str, value: Any) -> bool:
    """Any table may, unless its name is a slip of the pen for a built-in mode."""
    if key in RULES or not isinstance(value, dict):
        return False
    close = get_close_matches(key, MODES, cutoff=0.85)
    return all(key.startswith(name) or name.startswith(key) for name in close)


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _known(name: Any, known: list[str], place: str) -> str:
    if name not in known:
        close = get_close_matches(str(name), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the metrics are {', '.join(known[:60])}"
        raise ValueError(f"{place}: unknown metric {name!r}; {hint}")
    return str(name)


def _limit(limit: Any, metric: Metric, place: str) -> float:
    is_number = type(limit) in (int, float)
    if metric.is_time:
        if not (is_number and 0 <= limit <= 1e9):
            raise ValueError(f"{place} must be a number of seconds, such as 0.5")
    elif not (is_number and 0 <= limit <= 1):
        raise ValueError(f"{place} must be a share from 0 to 1, such as 0.8 for 80%")
    return float(limit)


@dataclass(frozen=True)
class GateResult:
    suite: str
    mode: str
    gate: str
    status: Status
    reason: str
    accept: str | None = None  # the line by which a person can accept this failure
    variant: str = ""
    metric: str | None = None

    @property
    def name(self) -> str:
        return f"{self.mode} {self.variant}".rstrip()

    def __str__(self) -> str:
        return f"{self.suite} {self.name}, {self.gate}: {self.reason}"

    def given(self, accepted: Collection[str]) -> "GateResult":
        if self.accept not in accepted:
            return self
        return replace(self, status="passed", reason=f"accepted: {self.reason}", accept=None)


def gates_of(run: "Run") -> tuple[list[Gate], list[Gate]]:
    """The gates that hold a run today, and those that held its predecessor at the merge base."""

    def holding(gates: Sequence[Gate]) -> list[Gate]:
        own = [replace(gate, mode=run.mode) for gate in gates if gate.covers(run.mode)]
        implied = run.base_gates is not None or (run.options.varies(run.mode) and run.baseline)
        if implied:
            own.append(Gate(run.mode, "not_worse", "exact"))
        return list(dict.fromkeys(own))

    inherits = run.base_gates is not None and run.baseline
    return holding(run.options.gates), holding(run.base_gates or ()) if inherits else []


def check_gates(runs: Sequence["Run"], shortfall: str | None) -> Iterator[GateResult]:
    """The gates of one suite's runs. `shortfall` says why the session is not whole."""
    first = runs[0]
    for run in runs:
        yield from _gates_checked(run, shortfall)
    gated = {gate.mode.casefold() for gate in first.options.gates if gate.mode}
    ungated = [run.mode for run in runs if run.mode.casefold() not in gated]
    for gate in first.options.gates:
        if gate.mode and not any(gate.covers(run.mode) for run in runs):
            absent = _partial(shortfall) if shortfall else ("skipped", "the mode was not run")
            if gate.mode not in MODES and (close := get_close_matches(gate.mode, ungated, 1, 0.8)):
                absent = "failed", f"no such mode ran, and {close[0]} has no gates; is it misspelt?"
            yield GateResult(first.suite, gate.mode, str(gate), *absent)
    for name, failure in first.contract.scoring.failures.items():
        yield GateResult(first.suite, first.mode, f"score of {name}", "failed", failure)


def _gates_checked(run: "Run", missed: str | None) -> Iterator[GateResult]:
    """Today's gates, and those of the merge base by the merge base's scoring."""
    today, before = gates_of(run)
    if len(run.rows) < run.suite_size:
        missed = f"only {len(run.rows):,} of {run.suite_size:,} tickets were selected"
    if run.base_gates is None and not any(gate.covers(run.mode) for gate in run.options.gates):
        missed = None  # the gate of a mode that varies stands in for its tests, however few
    then = run.scored_by(run.base_scoring) if run.base_scoring else run
    inherited = [gate for gate in before if gate not in today or then is not run]
    for gate, is_inherited in [*((g, False) for g in today), *((g, True) for g in inherited)]:
        status, reason = _partial(missed) if missed else _check(gate, then if is_inherited else run)
        if is_inherited and then is not run and (failures := then.contract.scoring.failures):
            status, reason = "failed", next(iter(failures.values()))
        # A limit that the branch itself states is for the branch to change.
        acceptable = before and (gate.rule == "not_worse" or is_inherited) and not missed
        line = _acceptance(gate, run) if status == "failed" and acceptable else None
        name = f"{gate}{' at the merge base' * is_inherited}"
        yield GateResult(run.suite, run.mode, name, status, reason, line, run.variant, gate.metric)


def unsucceeded(recorded: Sequence["Run"], where: str, left: Sequence[str]) -> GateResult:
    """Snapshots of the merge base that no run carries on. `left` are files that are still there."""
    suite, mode = recorded[0].suite, recorded[0].mode
    reason = f"{where} has it, and no run carries it on"
    if left:
        advice = f"Run it too or, to drop it, delete {some(left)}"
        return GateResult(suite, mode, "compared", "failed", f"{reason}. {advice}")
    line = _line(f"drop {suite} {mode}", [_outcomes(run) for run in recorded])
    return GateResult(suite, mode, "compared", "failed", reason, line)


def unreadable(suite: str, mode: str, cause: str, contents: object) -> GateResult:
    line = _line(f"accept {suite} {mode} uncompared", contents)
    return GateResult(
        suite, mode, "compared", "failed", f"the merge base is damaged: {cause}", line
    )


def _check(gate: Gate, run: "Run") -> tuple[Status, str]:
    return _not_worse(gate, run) if gate.rule == "not_worse" else _within_limit(gate, run)


def _partial(shortfall: str) -> tuple[Status, str]:
    return "failed", f"{shortfall}, and only a whole run can pass"


def _not_worse(gate: Gate, run: "Run") -> tuple[Status, str]:
    if not (comparison := run.against_baseline):
        if run.base_gates is None:
            return "skipped", "there is no baseline"
        return "passed", f"it is new: {run.baseline_name} has no snapshots of it"
    if not (shift := comparison.shifts.get(gate.metric)):
        return "failed", f"no ticket can be compared with {run.baseline_name}"
    gone = comparison.gone(gate.metric)
    shift = replace(shift, lost=shift.lost + gone)
    reason = f"{shift} against {run.baseline_name}"
    if gone:
        reason += f", counting {counted(gone, 'ticket')} that can no longer be compared as broken"
    return "failed" if shift.significant and shift.lost > shift.gained else "passed", reason


def _within_limit(gate: Gate, run: "Run") -> tuple[Status, str]:
    metric = gateable(run.contract).get(gate.metric)
    found = metric.compute(run.totals) if metric else None
    if metric and metric.is_time and run.provenance.get("source") == "snapshots":
        return "skipped", "not checked, since no model ran"
    if metric and metric.is_time and run.totals.events["cached"]:
        return "failed", "cached answers have no timings; run without the cache"
    if metric and metric.is_time and run.totals.events["drafted"]:
        return "failed", "snapshots sped these answers up; run with --ticket-no-drafts"
    if found is None or metric is None:
        if metric and run.provenance.get("snapshot_format") == 1:
            return "skipped", "not checked, since these snapshots hold no confidence; record again"
        return "failed", "these answers give no such metric"
    value = found.value if isinstance(found, Rate) else found
    shown = metric.show(value)
    if isinstance(found, Rate):
        shown += f" ({found.count:,}/{found.total:,})"
    if gate.rule == "min" and value < gate.limit:
        return "failed", f"{shown} is below the floor"
    if gate.rule == "max" and value > gate.limit:
        return "failed", f"{shown} is above the ceiling"
    return "passed", shown


def _acceptance(gate: Gate, run: "Run") -> str | None:
    """It holds only while every ticket fares as it does now, on both sides.

    Answers that vary never do, so their snapshots stand in, unless today's fall short of those.
    """
    assert run.baseline
    if run.totals.rates["errors"].count:  # nothing was measured: their tests say what to mend
        return None
    accepted = run
    if run.options.varies(run.mode) and run.recorded:
        against_own = replace(run, baseline=run.recorded)
        if _not_worse(Gate(run.mode, "not_worse", "exact"), against_own)[0] == "failed":
            return None
        accepted = run.recorded
    facts = [_outcomes(run.baseline), _outcomes(accepted)]
    return _line(f"accept {run.suite} {run.name} {gate}", facts)


def _outcomes(run: "Run") -> list[str]:
    reviews = (row.answer.confidence and row.answer.confidence.needs_review for row in run.rows)
    return sorted(
        repr([row.ticket.id, row.ticket.text, row.ticket.expected, row.verdict, review])
        for row, review in zip(run.rows, reviews, strict=True)
    )


def _line(words: str, facts: object) -> str:
    return " ".join([*printable(words).replace("#", "").split(), digest(facts)[:10]])
