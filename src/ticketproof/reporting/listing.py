"""The data behind the page's ticket table."""

import heapq
from collections import defaultdict
from typing import Any

from ticketproof.reporting.breakdown import Breakdown
from ticketproof.reporting.wording import clipped
from ticketproof.scoring.run import Row, Run
from ticketproof.scoring.slices import slice_of

MAX_TICKETS = 10_000
MAX_ANSWERS = 60_000
MAX_CHARACTERS = 4_000  # of each text


def listing(part: Breakdown) -> dict[str, Any]:
    runs = part.section.runs
    places: dict[str, dict[int, int]] = defaultdict(dict)  # by ticket id and run, its row
    for which, run in enumerate(runs):
        for index, row in enumerate(run.rows):
            places[row.ticket.id][which] = index
    chosen = _most_telling(part, places)
    tickets = []
    for name, indices in places.items():
        if name in chosen:
            ticket = next(runs[which].rows[index].ticket for which, index in indices.items())
            answers = [
                _answer(runs[which], runs[which].rows[index], part.failures[which][index])
                for which, index in indices.items()
            ]
            tickets.append(
                {
                    "id": name,
                    "text": _short(ticket.text),
                    "expected": _short(runs[0].contract.render(ticket.expected)),
                    "slices": [slice_of(ticket, slicing.column) for slicing in part.slicings],
                    "answers": answers,
                }
            )
    return {
        "total": len(places),
        "modes": [run.mode for run in runs],
        "slices": [{"column": s.column, "values": list(s.rates)} for s in part.slicings],
        "tickets": tickets,
    }


def _most_telling(part: Breakdown, places: dict[str, dict[int, int]]) -> set[str]:
    """As many tickets as the page holds: those that moved first, then those that failed."""
    runs = part.section.runs
    moved = {name for run in runs if run.against_baseline for name in run.against_baseline.changes}
    failed = {row.ticket.id for run in runs for row in run.rows if not row.verdict.exact}
    room = min(MAX_TICKETS, MAX_ANSWERS // len(runs))
    return set(heapq.nlargest(room, places, key=lambda name: (name in moved, name in failed)))


def _answer(run: Run, row: Row, failure: str | None) -> dict[str, Any]:
    answer, name = row.answer, row.ticket.id
    shown: dict[str, Any] = {"mode": run.mode, "raw": _short(answer.raw), "failure": failure}
    if failure and row.verdict.json_valid:
        shown["right"] = row.verdict.ungated
    if remarks := [*filter(None, [answer.error]), *answer.notes, *["numerical tie"] * row.tie]:
        shown["remark"] = _short("; ".join(remarks))
    if answer.confidence:
        shown["confidence"] = round(answer.confidence.ticket, 3)
        shown["review"] = answer.confidence.needs_review
    if run.against_baseline and (change := run.against_baseline.changes.get(name)):
        shown["change"] = change
        shown["baseline"] = _short(run.against_baseline.pairs[name][0].answer.raw)
    return shown


def _short(text: str) -> str:
    return clipped(text, MAX_CHARACTERS)
