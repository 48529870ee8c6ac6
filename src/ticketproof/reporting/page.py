"""`report.html`: one file that asks nothing of the network."""

import base64
import hashlib
import heapq
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ticketproof import text
from ticketproof.files import read_text
from ticketproof.metrics.labels import FieldScores, slice_of, slices
from ticketproof.metrics.run import Row, Run
from ticketproof.metrics.statistics import Rate, calibration_error
from ticketproof.metrics.verdict import FAILURES, failure
from ticketproof.reporting import wording
from ticketproof.reporting.report import (
    COSTS,
    RANKING_NOTE,
    Cell,
    Report,
    Section,
    finding,
    metric_table,
    ranking_table,
)
from ticketproof.text import clipped, printable

_TEMPLATES = Path(__file__).parent / "templates"

_MAX_COLUMNS = 20
_MAX_SLICES = 30

MAX_TICKETS = 10_000
MAX_ANSWERS = 60_000
MAX_CHARACTERS = 4_000  # of each text


def render_page(report: Report) -> Iterator[str]:
    return _template().generate(report=report, parts=list(map(Breakdown, report.sections)))


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    script = "".join(read_text(_TEMPLATES / name) for name in ("marks.js", "page.js"))
    environment.globals |= {
        "say": SimpleNamespace(**vars(text) | vars(wording)),
        "finding": finding,
        "listing": listing,
        "ranking_table": ranking_table,
        "RANKING_NOTE": RANKING_NOTE,
        "calibration_error": calibration_error,
        "FAILURES": FAILURES,
        "style": Markup(read_text(_TEMPLATES / "page.css")),
        "script": Markup(script),
        # The page's policy lets this script run and nothing else, should escaping ever fail.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("page.html")


def _visible(value: object) -> object:
    return printable(value, keep="\n") if type(value) is str else value


@dataclass(frozen=True)
class Slicing:
    column: str
    values: int  # all of them, shown or not
    rates: dict[str, list[Rate | None]]  # for the largest slices, a rate for each run


@dataclass(frozen=True)
class Breakdown:
    section: Section

    @cached_property
    def failures(self) -> list[list[str | None]]:
        """For each run, why each row failed."""
        return [[failure(row, run.contract) for row in run.rows] for run in self.section.runs]

    @property
    def failure_rates(self) -> dict[str, list[Rate]]:
        counts = [Counter(kinds) for kinds in self.failures]
        return {
            kind: [Rate(count[kind], count.total()) for count in counts]
            for kind in FAILURES
            if any(count[kind] for count in counts)
        }

    @property
    def fields(self) -> list[dict[str, FieldScores]]:
        return [run.totals.field_scores for run in self.section.runs]

    @property
    def costs(self) -> dict[str, list[Cell]]:
        return {name: cells for name, cells in metric_table(self.section).items() if name in COSTS}

    @cached_property
    def slicings(self) -> list[Slicing]:
        runs = self.section.runs
        columns = dict.fromkeys(name for row in runs[0].rows for name in row.ticket.columns)
        found = []
        for column in islice(sorted(columns, key=lambda name: name != "family"), _MAX_COLUMNS):
            first = slices(runs[0], column)
            # One value, or a new one on most tickets as with a date, makes no slices.
            if 1 < len(first) <= max(_MAX_SLICES, len(runs[0].rows) // 2):
                each = [first, *(slices(run, column) for run in runs[1:])]
                rates = {v: [rates.get(v) for rates in each] for v in islice(first, _MAX_SLICES)}
                found.append(Slicing(column, len(first), rates))
        return found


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
        "modes": [run.name for run in runs],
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
    shown: dict[str, Any] = {"mode": run.name, "raw": _short(answer.raw), "failure": failure}
    if failure and row.verdict.json_valid:
        shown["right"] = row.verdict.ungated
    if remarks := [*filter(None, [answer.error]), *answer.notes, *["numerical tie"] * row.tie]:
        shown["remark"] = _short("; ".join(remarks))
    if answer.confidence:
        if answer.confidence.ticket is not None:
            shown["confidence"] = round(answer.confidence.ticket, 3)
        shown["review"] = answer.confidence.needs_review
    if run.against_baseline and (change := run.against_baseline.changes.get(name)):
        shown["change"] = change
        shown["baseline"] = _short(run.against_baseline.pairs[name][0].answer.raw)
    return shown


def _short(words: str) -> str:
    return clipped(words, MAX_CHARACTERS)
