"""What the page shows of one suite beyond its totals."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from ticketproof.reporting.overview import COSTS, Cell, figure_table
from ticketproof.reporting.report import Section
from ticketproof.scoring.failures import FAILURES, failure
from ticketproof.scoring.labels import FieldScores, score_fields
from ticketproof.scoring.slices import slices
from ticketproof.scoring.statistics import Rate

_MAX_COLUMNS = 20
_MAX_SLICES = 30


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
        return [score_fields(run) for run in self.section.runs]

    @property
    def costs(self) -> dict[str, list[Cell]]:
        return {name: cells for name, cells in figure_table(self.section).items() if name in COSTS}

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
