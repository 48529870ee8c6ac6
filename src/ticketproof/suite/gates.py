"""The `[gates]` of `suite.toml`: what a run must reach to pass."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any

from ticketproof.settings import MODES

RULES = ("min", "max", "not_worse")
_SUCCESSES = ("json_valid", "schema_valid", "eos", "exact")
_CREDITS = ("fields", "ungated_fields")
_OTHER_SHARES = ("truncated", "errors", "coverage", "precision", "calibration_error")
_LATENCIES = ("latency_mean", "latency_median", "latency_p95")


@dataclass(frozen=True)
class Gate:
    mode: str | None  # None: every mode that runs
    rule: str
    figure: str
    limit: float = 0.0  # of `min` and `max`

    def __str__(self) -> str:
        if self.rule == "not_worse":
            return f"not_worse on {self.figure}"
        return f"{self.rule}.{self.figure} = {self.limit:g}"


def parse_gates(table: Any, fields: Collection[str]) -> tuple[Gate, ...]:
    """The gates of a `[gates]` table, or `ValueError` naming the key that is wrong."""
    return tuple(_gates(table, None, fields))


def _gates(table: Any, mode: str | None, fields: Collection[str]) -> Iterator[Gate]:
    place = f"gates.{mode}" if mode else "gates"
    if not isinstance(table, dict):
        raise ValueError(f"{place} must be a table, such as [{place}] with min.exact = 0.8")
    paired = [*_SUCCESSES, *(f"{credit}.{name}" for credit in _CREDITS for name in fields)]
    for key, value in table.items():
        if key in MODES and mode is None:
            yield from _gates(value, key, fields)
        elif key == "not_worse":
            figures = ["exact"] * value if isinstance(value, bool) else value
            if not isinstance(figures, list):
                raise ValueError(f"{place}.not_worse must be true, false or a list of figures")
            for figure in figures:
                yield Gate(mode, key, _known(figure, paired, f"{place}.not_worse"))
        elif key in RULES:
            if not isinstance(value, dict):
                raise ValueError(f"{place}.{key} must name a figure, as in {key}.exact = 0.8")
            for figure, limit in _flattened(value):
                _known(figure, [*paired, *_CREDITS, *_OTHER_SHARES, *_LATENCIES], f"{place}.{key}")
                yield Gate(mode, key, figure, _limit(limit, figure, f"{place}.{key}.{figure}"))
        else:
            modes = "" if mode else f", or a table for one of the modes {', '.join(MODES)}"
            raise ValueError(
                f"{place}: unknown key {key!r}; write min.FIGURE, max.FIGURE or not_worse{modes}"
            )


def _flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _known(figure: Any, known: list[str], place: str) -> str:
    if figure not in known:
        close = get_close_matches(str(figure), known, n=1)
        hint = f"did you mean {close[0]}?" if close else f"the figures are {', '.join(known)}"
        raise ValueError(f"{place}: unknown figure {figure!r}; {hint}")
    return str(figure)


def _limit(limit: Any, figure: str, place: str) -> float:
    is_number = type(limit) in (int, float)
    if figure in _LATENCIES:
        if not (is_number and 0 <= limit <= 1e9):
            raise ValueError(f"{place} must be a number of seconds, such as 0.5")
    elif not (is_number and 0 <= limit <= 1):
        raise ValueError(f"{place} must be a share from 0 to 1, such as 0.8 for 80%")
    return float(limit)
