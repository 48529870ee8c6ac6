"""Two reports, run against run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from ticketproof.reporting import wording
from ticketproof.reporting.overview import finding
from ticketproof.reporting.report import Report
from ticketproof.reporting.terminal import finding_lines, rendered
from ticketproof.scoring.comparison import Comparison
from ticketproof.scoring.run import Run
from ticketproof.text import printable


@dataclass(frozen=True)
class Contrast:
    before: Report
    after: Report

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """One for each suite and mode that both sides have."""
        earlier, later = _by_name(self.before), _by_name(self.after)
        return [Comparison(earlier[name], run) for name, run in later.items() if name in earlier]

    @property
    def warnings(self) -> list[str]:
        found = []
        for side, own, other in (
            ("first", self.before, self.after),
            ("second", self.after, self.before),
        ):
            if alone := [" ".join(name) for name in _by_name(own) if name not in _by_name(other)]:
                found.append(f"Only in the {side} folder: {', '.join(alone)}.")
            if not own.complete:
                found.append(f"The {side} run was interrupted: its unanswered tickets are errors.")
        return found

    def render(self, width: int = 80, color: bool = False) -> str:
        return rendered((line for c in self.comparisons for line in _lines(c)), width, color)


def _by_name(report: Report) -> dict[tuple[str, str], Run]:
    return {(run.suite, run.mode): run for run in report.runs}


def _lines(comparison: Comparison) -> Iterator[RenderableType]:
    before, after = comparison.before, comparison.after
    models = f" ({before.model} → {after.model})" if before.model != after.model else ""
    subject = f"{after.suite} {after.mode}{models}"
    yield from finding_lines(finding(subject, comparison, with_figures=False))
    for kind in ("broken", "fixed"):
        if ids := [name for name, change in comparison.changes.items() if change == kind]:
            yield Padding.indent(Text(printable(f"{kind}: {wording.some(ids)}")), 2)
    if comparison.changes:
        yield Padding.indent(_figures(comparison), 1)
    yield Text()


def _figures(comparison: Comparison) -> Table:
    table = Table("", "before", "after", "change (95% interval)", "", box=None)
    for column in table.columns[1:3]:
        column.justify = "right"
    for name, shift in comparison.shifts.items():
        if not name.startswith("ungated_fields."):
            table.add_row(
                Text(printable(wording.label(name))),
                wording.percent(shift.before),
                wording.percent(shift.after),
                *(
                    (wording.points(shift), wording.p_value(shift.p_value))
                    if shift.gained + shift.lost
                    else ()
                ),
            )
    return table
