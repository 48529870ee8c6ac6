"""Metrics and comparisons in words, the same in every report."""

import re
from collections.abc import Iterator

from ticketproof.metrics.comparison import Comparison, Edits, Shift
from ticketproof.metrics.run import Run
from ticketproof.metrics.statistics import Rate
from ticketproof.metrics.table import metrics
from ticketproof.strict import compact
from ticketproof.text import clipped, counted, percent, some

_MAX_RELABELLED = 20


def label(name: str) -> str:
    """Of a metric, or of another row of a report's table."""
    metric = metrics([name.partition(".")[2]]).get(name)
    return metric.label if metric else name.replace("_", " ")


def value(written: str) -> str:
    """A label's JSON, without its quotes where it cannot then be taken for another value."""
    plain = re.fullmatch(r'"(?!(?:true|false|null)")([^\W\d][^"\\]*)(?<! )"', written)
    return clipped(plain[1] if plain else written, 120)


def span(rate: Rate) -> str:
    low, high = rate.interval
    digits = int(rate.tickets >= 1000)
    return f"{low * 100:.{digits}f}–{high * 100:.{digits}f}"


def points(shift: Shift) -> str:
    low, high = shift.interval
    return f"{shift.difference * 100:+.1f} points ({low * 100:+.1f} to {high * 100:+.1f})"


def verdict(comparison: Comparison) -> str:
    """Such as "7 fixed, 4 broken: within noise (p = 0.55)"."""
    if not comparison.pairs:
        return "no ticket in common"
    return str(comparison.shifts["exact"]) if comparison.changes else "no answer changed"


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


def moved_metrics(comparison: Comparison) -> str:
    """The other metrics that moved, in points. Ungated credit is left to the full reports."""
    moved = [
        f"{label(name)} {shift.difference * 100:+.1f}"
        for name, shift in comparison.shifts.items()
        if shift.difference and name != "exact" and not name.startswith("ungated_fields.")
    ]
    return f"other figures, in points: {', '.join(moved)}" if moved else ""


def edits(found: Edits) -> Iterator[str]:
    for what in ("added", "removed", "reworded"):
        if ids := getattr(found, what):
            yield f"{counted(len(ids), 'ticket')} {what}: {some(ids)}"
    for edit in found.relabelled[:_MAX_RELABELLED]:
        before, after = (clipped(compact(edit[side]), 200) for side in ("before", "after"))
        yield f"Relabelled {edit['id']}: {before} → {after}"
    if more := [edit["id"] for edit in found.relabelled[_MAX_RELABELLED:]]:
        yield f"{len(more):,} more relabelled, with their labels in summary.json: {some(more)}"


def scoring_edits(run: Run) -> Iterator[str]:
    now = run.contract.scoring.rules
    then = run.base_scoring.rules if run.base_scoring else now
    for name in run.base_scoring.sources if run.base_scoring else ():
        yield f"The file of {then[name]} has changed; the merge base's gates take the old one."
    for name in (name for name in run.contract.fields if then.get(name) != now.get(name)):
        was, rule = then.get(name, "exact"), now.get(name, "exact")
        yield f"The score of {name} is {rule}; the merge base's gates still take {was}."


def lost_labels(comparison: Comparison) -> Iterator[str]:
    """A rare label can vanish within the noise of `exact`."""
    if comparison.counts["broken"] and not comparison.left_out:
        then, now = (run.totals.field_scores for run in (comparison.before, comparison.after))
        for name in (name for name in now if name in then and now[name].kind != "open"):
            if lost := [value(label) for label in then[name].right if not now[name].right[label]]:
                yield f"labels of {name} that are never right any more: {some(lost)}"
