"""Figures and comparisons in words, the same in every report."""

import re
from collections.abc import Sequence

from ticketproof.scoring.comparison import Comparison, Shift
from ticketproof.scoring.statistics import Rate

_MAX_IDS = 10
_LABELS = {
    "json_valid": "JSON-valid",
    "schema_valid": "schema-valid",
    "eos": "ended on EOS",
    "fields": "fields, gated",
    "ungated_fields": "fields, ungated",
    "precision": "precision if accepted",
}


def label(figure: str) -> str:
    credit, dot, field = figure.partition(".")
    if dot:
        return field if credit == "fields" else f"{field}, ungated"
    return _LABELS.get(figure, figure.replace("_", " "))


def value(written: str) -> str:
    """A label's JSON, without its quotes where it cannot then be taken for another value."""
    plain = re.fullmatch(r'"(?!(?:true|false|null)")([^\W\d][^"\\]*)(?<! )"', written)
    return clipped(plain[1] if plain else written, 120)


def percent(share: float) -> str:
    """Only all is 100% and only none is 0%, however many tickets there are."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def span(rate: Rate) -> str:
    low, high = rate.interval
    digits = int(rate.tickets >= 1000)
    return f"{low * 100:.{digits}f}–{high * 100:.{digits}f}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.2f} s" if seconds < 10 else f"{seconds:,.0f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.2f} ms"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(ids: Sequence[str]) -> str:
    """The first few. `answers.jsonl` and the page have them all."""
    more = f" and {len(ids) - _MAX_IDS:,} more" if len(ids) > _MAX_IDS else ""
    return ", ".join(ids[:_MAX_IDS]) + more


def p_value(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def points(shift: Shift) -> str:
    low, high = shift.interval
    return f"{shift.difference * 100:+.1f} points ({low * 100:+.1f} to {high * 100:+.1f})"


def direction(shift: Shift) -> str:
    if not shift.significant:
        return "within noise"
    return "significantly better" if shift.gained > shift.lost else "significantly worse"


def outcome(shift: Shift) -> str:
    moved = f"{shift.gained:,} fixed, {shift.lost:,} broken"
    return f"{moved}: {direction(shift)} ({p_value(shift.p_value)})"


def verdict(comparison: Comparison) -> str:
    """Such as "7 fixed, 4 broken: within noise (p = 0.55)"."""
    if not comparison.pairs:
        return "no ticket in common"
    return outcome(comparison.shifts["exact"]) if comparison.changes else "no answer changed"


def details(comparison: Comparison) -> str:
    """What follows the verdict: the size of the change, and what it leaves aside."""
    parts = []
    if comparison.changes:
        exact = comparison.shifts["exact"]
        parts.append(f"exact {percent(exact.before)} → {percent(exact.after)}, {points(exact)}")
    if changed := comparison.counts["changed"]:
        parts.append(f"{changed:,} merely changed")
    if comparison.left_out:
        parts.append(
            f"{counted(len(comparison.pairs), 'ticket')} compared, {comparison.left_out:,} left "
            "out (on one side only, or with another text or label)"
        )
    return "; ".join(parts)


def moved_figures(comparison: Comparison) -> str:
    """The other figures that moved, in points. Ungated credit is left to the full reports."""
    moved = [
        f"{label(name)} {shift.difference * 100:+.1f}"
        for name, shift in comparison.shifts.items()
        if shift.difference and name != "exact" and not name.startswith("ungated_fields.")
    ]
    return f"other figures, in points: {', '.join(moved)}" if moved else ""


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text):,} characters in all]"
