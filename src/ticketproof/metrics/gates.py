"""The `[gates]` of `suite.toml`: what a run must reach to pass."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any, Literal

from ticketproof.metrics.statistics import Rate
from ticketproof.metrics.table import Metric, metrics
from ticketproof.modes import MODES
from ticketproof.text import counted

if TYPE_CHECKING:
    from ticketproof.metrics.run import Run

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

    def __str__(self) -> str:
        return f"{self.suite} {self.mode}, {self.gate}: {self.reason}"


def check_gates(runs: Sequence["Run"], shortfall: str | None) -> Iterator[GateResult]:
    """The gates of one suite's runs. `shortfall` says why the session is not whole."""
    for gate in runs[0].options.gates:
        held = [run for run in runs if gate.mode in (None, run.mode)]
        for run in held:
            yield GateResult(run.suite, run.mode, str(gate), *_check(gate, run, shortfall))
        if gate.mode and not held:
            absent = _partial(shortfall) if shortfall else ("skipped", "the mode was not run")
            yield GateResult(runs[0].suite, gate.mode, str(gate), *absent)


def _check(gate: Gate, run: "Run", shortfall: str | None) -> tuple[Status, str]:
    if gate.rule == "not_worse" and not run.baseline:
        return "skipped", "there is no baseline"
    if len(run.rows) < run.suite_size:
        return _partial(f"only {len(run.rows):,} of {run.suite_size:,} tickets were selected")
    if shortfall:
        return _partial(shortfall)
    return _not_worse(gate, run) if gate.rule == "not_worse" else _within_limit(gate, run)


def _partial(shortfall: str) -> tuple[Status, str]:
    return "failed", f"{shortfall}, and only a whole run can pass"


def _not_worse(gate: Gate, run: "Run") -> tuple[Status, str]:
    comparison = run.against_baseline
    if not comparison or not (shift := comparison.shifts.get(gate.metric)):
        return "failed", f"no ticket can be compared with {run.baseline_name}"
    worse = shift.significant and shift.lost > shift.gained
    reason = f"{shift} against {run.baseline_name}"
    if comparison.left_out:
        reason += f", with {counted(comparison.left_out, 'ticket')} not comparable"
    return "failed" if worse else "passed", reason


def _within_limit(gate: Gate, run: "Run") -> tuple[Status, str]:
    metric, found = metrics(run.contract.fields)[gate.metric], run.totals.values.get(gate.metric)
    if metric.is_time and run.totals.events["cached"]:
        return "failed", "cached answers have no timings; run without the cache"
    if found is None:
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
