"""What a run must reach to pass: the `[gates]` of `suite.toml`, as they are and as they were.

A gate passes only when it was shown to hold.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal

from ticketproof.files import digest
from ticketproof.metrics.statistics import Rate
from ticketproof.metrics.table import Metric, metrics
from ticketproof.modes import MODES
from ticketproof.text import counted, printable, some

if TYPE_CHECKING:
    from ticketproof.metrics.run import Run

ACCEPTED = "ticketproof-accepted.txt"  # at the top of the repository
RULES = ("min", "max", "not_worse")
Status = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Gate:
    mode: str | None  # None: every mode that runs
    rule: str
    metric: str
    limit: float = 0.0  # of `min` and `max`

    def __str__(self) -> str:
        if self.rule == "not_worse":
            return f"not_worse on {self.metric}"
        return f"{self.rule}.{self.metric} = {self.limit:g}"


def parse_gates(table: Any, fields: Collection[str]) -> tuple[Gate, ...]:
    """The gates of a `[gates]` table, or `ValueError` naming the key that is wrong."""
    return tuple(_gates(table, None, fields))


def _gates(table: Any, mode: str | None, fields: Collection[str]) -> Iterator[Gate]:
    place = f"gates.{mode}" if mode else "gates"
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table, such as [{place}] with min.exact = 0.8")
    known = metrics(fields)
    paired = [name for name, m in known.items() if m.check and m.higher_is_better]
    for key, value in table.items():
        if key in MODES and mode is None:
            yield from _gates(value, key, fields)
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
            modes = "" if mode else f", or a table for one of the modes {', '.join(MODES)}"
            raise ValueError(
                f"{place}: unknown key {key!r}; write min.METRIC, max.METRIC or not_worse{modes}"
            )


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _known(name: Any, known: list[str], place: str) -> str:
    if name not in known:
        close = get_close_matches(str(name), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the metrics are {', '.join(known)}"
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

    def __str__(self) -> str:
        return f"{self.suite} {self.mode}, {self.gate}: {self.reason}"

    def given(self, accepted: Collection[str]) -> "GateResult":
        if self.accept not in accepted:
            return self
        return replace(self, status="passed", reason=f"accepted: {self.reason}", accept=None)


def gates_of(run: "Run") -> tuple[list[Gate], list[Gate]]:
    """The gates that hold a run today, and those that held its predecessor at the merge base."""

    def holding(gates: Sequence[Gate]) -> list[Gate]:
        own = [replace(gate, mode=run.mode) for gate in gates if gate.mode in (None, run.mode)]
        if run.base_gates is not None and not any(gate.rule == "not_worse" for gate in own):
            own.append(Gate(run.mode, "not_worse", "exact"))
        return list(dict.fromkeys(own))

    inherits = run.base_gates is not None and run.baseline
    return holding(run.options.gates), holding(run.base_gates or ()) if inherits else []


def check_gates(runs: Sequence["Run"], shortfall: str | None) -> Iterator[GateResult]:
    """The gates of one suite's runs. `shortfall` says why the session is not whole."""
    for run in runs:
        today, before = gates_of(run)
        missed = shortfall
        if len(run.rows) < run.suite_size:
            missed = f"only {len(run.rows):,} of {run.suite_size:,} tickets were selected"
        for gate in dict.fromkeys([*today, *before]):
            status, reason = _partial(missed) if missed else _check(gate, run)
            name = f"{gate}{' at the merge base' * (gate not in today)}"
            result = GateResult(run.suite, run.mode, name, status, reason)
            # A limit that the branch itself states is for the branch to change.
            acceptable = before and (gate.rule == "not_worse" or gate not in today)
            if status == "failed" and acceptable and not missed:
                result = replace(result, accept=_acceptance(gate, run))
            yield result
    for gate in runs[0].options.gates:
        if gate.mode and all(run.mode != gate.mode for run in runs):
            absent = _partial(shortfall) if shortfall else ("skipped", "the mode was not run")
            yield GateResult(runs[0].suite, gate.mode, str(gate), *absent)


def unsucceeded(recorded: Sequence["Run"], where: str, left: Sequence[str]) -> GateResult:
    """Snapshots of the merge base that no run carries on. `left` are files that are still there."""
    suite, mode = recorded[0].suite, recorded[0].mode
    reason = f"{where} has it, and no run carries it on"
    if left:
        advice = f"Run it too or, to drop it, delete {some(left)}"
        return GateResult(suite, mode, "compared", "failed", f"{reason}. {advice}")
    line = _line(f"drop {suite} {mode}", [_outcomes(run) for run in recorded])
    return GateResult(suite, mode, "compared", "failed", reason, line)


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
    metric, found = (
        metrics(run.contract.fields).get(gate.metric),
        run.totals.values.get(gate.metric),
    )
    if metric and metric.is_time and run.provenance.get("source") == "snapshots":
        return "skipped", "not checked, since no model ran"
    if metric and metric.is_time and run.totals.events["cached"]:
        return "failed", "cached answers have no timings; run without the cache"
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


def _acceptance(gate: Gate, run: "Run") -> str:
    """It holds only while every ticket fares as it does now, on both sides."""
    assert run.baseline
    return _line(f"accept {run.suite} {run.mode} {gate}", [_outcomes(run.baseline), _outcomes(run)])


def _outcomes(run: "Run") -> list[tuple[str, str, str]]:
    reviews = (row.answer.confidence and row.answer.confidence.needs_review for row in run.rows)
    rows = zip(run.rows, reviews, strict=True)
    return sorted((row.ticket.id, repr(row.verdict), repr(review)) for row, review in rows)


def _line(words: str, facts: object) -> str:
    return " ".join([*printable(words).replace("#", "").split(), digest(facts)[:10]])
