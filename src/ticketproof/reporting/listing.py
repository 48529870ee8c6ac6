"""The data behind the page's list of tickets."""

import heapq
from collections import defaultdict
from itertools import pairwise
from typing import Any, NamedTuple

from ticketproof.metrics.run import Row, Run
from ticketproof.metrics.verdict import FAILURES, failure
from ticketproof.reporting import groups
from ticketproof.reporting.breakdown import Breakdown
from ticketproof.text import clipped, printable

MAX_TICKETS = 10_000
MAX_ANSWERS = 60_000
MAX_CHARACTERS = 4_000  # of each text


class Key(NamedTuple):
    id: str
    is_gone: bool = False  # only the baseline has it, with that text and label


def listing(part: Breakdown) -> dict[str, Any]:
    runs = part.section.runs
    rows: dict[Key, dict[int, Row]] = defaultdict(dict)  # by ticket, and then by run
    for which, run in enumerate(runs):
        gone = run.against_baseline.unpaired if run.against_baseline else ()
        for is_gone, row in [*((False, r) for r in run.rows), *((True, r) for r in gone)]:
            rows[Key(row.ticket.id, is_gone)][which] = row
    held = _most_telling(part, rows)
    places = {key: place for place, key in enumerate(key for key in rows if key in held)}
    members = [_members(part, run, places) for run in runs]
    return {
        "total": sum(not key.is_gone for key in rows),
        "runs": [printable(run.name) for run in runs],
        "tickets": [_ticket(part, key, rows[key]) for key in places],
        "groups": [
            [[printable(name), len(found), _gaps(found)] for name, found in each.items()]
            for each in members
        ],
        "offered": [printable(name) for name in _offered(part) if any(name in m for m in members)],
    }


def _most_telling(part: Breakdown, rows: dict[Key, dict[int, Row]]) -> set[Key]:
    """As many tickets as the page holds: those that moved first, then those that failed."""
    runs = part.section.runs
    moved = {name for run in runs if run.against_baseline for name in run.against_baseline.changes}

    def interest(key: Key) -> tuple[bool, bool]:
        return key.id in moved, key.is_gone or not all(r.verdict.exact for r in rows[key].values())

    return set(heapq.nlargest(min(MAX_TICKETS, MAX_ANSWERS // len(runs)), rows, key=interest))


def _members(part: Breakdown, run: Run, places: dict[Key, int]) -> dict[str, list[int]]:
    """By group, each ticket's place in the list, or -1 if the page has no room for it."""
    sources = [(groups.in_run(run), False)]
    for pair in (pair for pair in part.rivals if pair.after is run):
        sources.append((groups.in_comparison(pair, pair.before.name), False))
    if baseline := run.against_baseline:
        sources.append((groups.in_comparison(baseline, groups.BASELINE), False))
        sources += [(groups.in_edits(baseline), False), (groups.in_unpaired(baseline), True)]
    members = defaultdict(list)
    for source, is_gone in sources:
        held = {key.id: place for key, place in places.items() if key.is_gone == is_gone}
        for group, name in source:
            members[group].append(held.get(name, -1))
    return members


def _gaps(places: list[int]) -> list[int]:
    """Each place as its step from the last, which takes far fewer digits."""
    return [b - a for a, b in pairwise([0, *sorted(place for place in places if place >= 0)])]


def _offered(part: Breakdown) -> list[str]:
    """The groups in the list's own menu. The others are reached by their counts."""
    rivals = dict.fromkeys([groups.BASELINE, *(pair.before.name for pair in part.rivals)])
    return [
        *groups.sides("exact"),
        *(groups.of_change(kind, r) for r in rivals for kind in ("broken", "fixed", "changed")),
        *("added", "removed", "reworded", "relabelled"),
        *groups.sides("coverage"),
        *FAILURES,
    ]


def _ticket(part: Breakdown, key: Key, rows: dict[int, Row]) -> dict[str, Any]:
    runs, ticket = part.section.runs, next(iter(rows.values())).ticket
    return {
        "id": ticket.id,
        "text": _short(ticket.text),
        "expected": _short(runs[0].contract.render(ticket.expected)),
        "slices": [groups.of_slice(ticket, slicing.column) for slicing in part.slicings],
        "answers": [
            _answer(run, rows[which], key.is_gone) if which in rows else None
            for which, run in enumerate(runs)
        ],
    } | ({"gone": True} if key.is_gone else {})


def _answer(run: Run, row: Row, is_gone: bool) -> dict[str, Any]:
    answer, baseline = row.answer, run.against_baseline
    kind = failure(row, run.baseline.contract if is_gone and run.baseline else run.contract)
    shown: dict[str, Any] = {"raw": _short(answer.raw), "failure": kind}
    if kind and row.verdict.json_valid:
        shown["right"] = [*row.verdict.ungated, *(run.contract.fields.keys() - run.contract.scored)]
        shown["right"].sort()
    if remarks := [*filter(None, [answer.error]), *answer.notes, *["numerical tie"] * row.tie]:
        shown["remark"] = _short("; ".join(remarks))
    if answer.confidence:
        if answer.confidence.ticket is not None:
            shown["confidence"] = round(answer.confidence.ticket, 3)
        shown["review"] = answer.confidence.needs_review
    if baseline and not is_gone and (change := baseline.changes.get(row.ticket.id)):
        shown["change"] = change
        shown["before"] = _short(baseline.pairs[row.ticket.id][0].answer.raw)
    return shown


def _short(words: str) -> str:
    return clipped(words, MAX_CHARACTERS)
