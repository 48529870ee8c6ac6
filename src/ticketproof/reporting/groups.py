"""The named groups of tickets that the page's counts link to, such as "wrong label"."""

from collections.abc import Iterator
from functools import cache, lru_cache

from ticketproof.metrics.comparison import Comparison
from ticketproof.metrics.labels import outcomes, slice_of
from ticketproof.metrics.run import Row, Run
from ticketproof.metrics.statistics import BINS, bin_start
from ticketproof.metrics.table import Check, metrics
from ticketproof.metrics.verdict import Verdict, failure
from ticketproof.reporting import wording
from ticketproof.suite import Ticket
from ticketproof.text import clipped, printable

BASELINE = "the baseline"
GONE = "no longer compared"
_OF_REVIEW = {"coverage": ("accepted", "needs review")}
_OF_REVIEW |= {"precision": ("accepted and exact", "accepted and not exact")}


def sides(metric: str) -> tuple[str, str]:
    """The tickets that have a metric's yes, and those that have its no."""
    kind, _, field = metric.partition(".")
    if field:
        ungated = ", ungated" * (kind == "ungated_fields")
        return f"{field} right{ungated}", f"{field} wrong{ungated}"
    return _OF_REVIEW.get(metric) or (wording.label(metric), f"not {wording.label(metric)}")


def of_label(field: str, expected: str | None = None, given: str | None = None) -> str:
    parts = [f"expected {expected}"] * bool(expected) + [f"given {given}"] * bool(given)
    return f"{field}: {', '.join(parts)}"


def of_hit(field: str, label: str) -> str:
    return f"{field}: {label} right"


def of_confidence(start: float) -> str:
    return f"confidence {start:.0%} to {start + 1 / BINS:.0%}"


def of_change(change: str, rival: str, metric: str = "exact") -> str:
    on = "" if metric == "exact" else f" on {wording.label(metric)}"
    return f"{change}{on} against {rival}"


def of_loss(metric: str) -> str:
    """What a `not_worse` gate counts as broken."""
    return f"broken on {wording.label(metric)}, or {GONE}"


def of_gone(group: str) -> str:
    """The baseline's tickets in `group` that have no counterpart today."""
    return f"{group}, and {GONE}"


def of_slice(ticket: Ticket, column: str) -> str:
    return slice_name(column, slice_of(ticket, column))


def slice_name(column: str, value: str) -> str:
    return printable(f"{clipped(column, 80).replace(': ', ':')}: {clipped(value, 200)}")


def in_run(run: Run) -> Iterator[tuple[str, str]]:
    """Each group that one of the run's own answers is in, with the ticket's id."""
    checks = _checks(run)

    @cache
    def of_verdict(verdict: Verdict) -> list[str]:
        return [sides(metric)[not check(verdict)] for metric, check in checks.items()]

    for row in run.rows:
        for group in {*of_verdict(row.verdict), *_of_answer(row, run)}:
            yield group, row.ticket.id


def _of_answer(row: Row, run: Run) -> Iterator[str]:
    answer = row.answer
    events = {"cached": answer.cached, "drafted": answer.drafted, "ties": row.tie}
    yield from filter(events.get, events)
    if kind := failure(row, run.contract):
        yield kind
    if (confidence := answer.confidence) and confidence.ticket is not None:
        yield of_confidence(bin_start(confidence.ticket))
    if confidence and confidence.needs_review is not None:
        yield sides("coverage")[confidence.needs_review]
        if not confidence.needs_review:
            yield sides("precision")[not row.verdict.exact]
    for outcome in outcomes(row, run.contract):
        yield from _of_outcome(*outcome)


@lru_cache(maxsize=1 << 14)
def _of_outcome(field: str, expected: str, given: str, is_right: bool) -> list[str]:
    both = of_hit(field, expected) if is_right else of_label(field, expected, given)
    return [of_label(field, expected), of_label(field, given=given), both]


def in_comparison(comparison: Comparison, rival: str) -> Iterator[tuple[str, str]]:
    shown = metrics(comparison.after.contract.scored)
    checks = {m: check for m, check in _checks(comparison.after).items() if m in comparison.shifts}
    for name, change in comparison.changes.items():
        if change == "changed":
            yield of_change(change, rival), name
    for name, (old, new) in comparison.pairs.items():
        for metric, check in checks.items() if old.verdict != new.verdict else ():
            if check(old.verdict) != (now := check(new.verdict)):
                is_better = now == shown[metric].higher_is_better
                yield of_change("fixed" if is_better else "broken", rival, metric), name
                if rival == BASELINE and not now:
                    yield of_loss(metric), name


def in_edits(comparison: Comparison) -> Iterator[tuple[str, str]]:
    edits = comparison.edits
    yield from (("added", name) for name in edits.added)
    yield from (("reworded", name) for name in edits.reworded)
    yield from (("relabelled", edit["id"]) for edit in edits.relabelled)
    for name in (row.ticket.id for row in comparison.after.rows):
        yield "compared" if name in comparison.pairs else "left out", name


def in_unpaired(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Of the baseline's rows that have no counterpart, by their ids there."""
    for name in comparison.edits.removed:
        yield from (("removed", name), ("left out", name))
    for metric, check in _checks(comparison.before).items():
        for row in (row for row in comparison.unpaired if check(row.verdict)):
            yield of_loss(metric), row.ticket.id
            yield of_gone(sides(metric)[0]), row.ticket.id


def _checks(run: Run) -> dict[str, Check]:
    return {name: m.check for name, m in metrics(run.contract.scored).items() if m.check}
