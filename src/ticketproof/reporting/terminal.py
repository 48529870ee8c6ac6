"""A report, or two of them compared, as text for a terminal."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Column, Table
from rich.text import Text

from ticketproof.metrics.comparison import Comparison
from ticketproof.metrics.run import Run
from ticketproof.reporting import wording
from ticketproof.reporting.report import (
    RANKING_NOTE,
    Cell,
    Finding,
    Report,
    Section,
    finding,
    findings,
    metric_table,
    ranking_table,
)
from ticketproof.text import clipped, p_value, percent, printable, some

_MAX_BROKEN = 5
_STYLES = {"good": "green", "passed": "green", "bad": "bold red", "failed": "bold red"}


def render_terminal(report: Report, width: int = 80, color: bool = False) -> str:
    return rendered(_report(report, width), width, color)


def screen() -> tuple[int, bool]:
    """The width of standard output, and whether it takes colour."""
    console = Console()
    return console.width, console.is_terminal and not console.no_color


def rendered(lines: Iterable[RenderableType], width: int, color: bool) -> str:
    page = io.StringIO()
    console = Console(file=page, width=width, color_system="standard" if color else None)
    for line in lines:
        # What is not indented is left to the terminal, so that commands can be copied whole.
        console.print(line, soft_wrap=isinstance(line, Text))
    return "\n".join(line.rstrip() for line in page.getvalue().split("\n")).strip("\n")


def finding_lines(finding: Finding) -> Iterator[RenderableType]:
    yield _text(f"{finding.subject}: ") + _text(finding.verdict, _STYLES.get(finding.tone, "bold"))
    for detail in finding.details:
        yield Padding.indent(_text(detail), 2)


def _report(report: Report, width: int) -> Iterator[RenderableType]:
    for section in report.sections:
        models = f", {section.models[0]}" if len(section.models) == 1 else ""
        yield _text(section.suite, "bold") + _text(f": {section.scope}{models}")
        yield from map(_note, section.edits)
        yield from _broken(section)
        yield from _ranking(section) if section.has_variants else _table(section, width)
        for found in findings(section):
            yield from finding_lines(found)
        yield from map(_note, section.notes)
        yield Text()
    if report.sections:
        yield Text("Ranges are 95% intervals.", "dim")
    yield from map(_note, report.notes)
    if report.warning:
        yield Text(report.warning, "bold red")
    for gate in report.gates:
        yield _text(f"gate {gate.status}: ", _STYLES.get(gate.status, "yellow")) + _text(str(gate))
    yield from map(_note, report.acceptance)


def _broken(section: Section) -> Iterator[Text]:
    broken = section.broken
    for run, old, new in broken[:_MAX_BROKEN]:
        text = _text(clipped(new.ticket.text, 120))
        yield _text(f"broken: {run.name} {new.ticket.id}: ", "red") + text
        now = new.answer.error or new.answer.raw
        yield _text(f"  {clipped(old.answer.raw, 200)} → {clipped(now, 200)}")
    if len(broken) > _MAX_BROKEN:
        yield Text(f"{len(broken) - _MAX_BROKEN:,} more broken tickets are in report.html.")


def _ranking(section: Section) -> Iterator[RenderableType]:
    heading, *rows = ranking_table(section)
    table = Table(*heading, box=None, pad_edge=False)
    for place, column in enumerate(table.columns):
        column.justify = "right" if 0 < place < len(heading) - 1 else "left"
    for row in rows:
        table.add_row(*map(_text, row), style=None if table.row_count else "bold")
    # A narrow terminal may fold the lines itself: cells cut to its width would be unreadable.
    yield Text.from_ansi(rendered([table], 10_000, color=True))
    yield from (Text(RANKING_NOTE, "dim"), Text())


def _table(section: Section, width: int) -> Iterator[RenderableType]:
    """Metrics down and modes across, in as many tables as the width needs."""
    rows, shown = metric_table(section), list[int]()
    measuring = Console(width=10_000)
    for index in range(len(section.runs)):
        if shown and measuring.measure(_grid(section, rows, [*shown, index])).maximum > width:
            yield from (_grid(section, rows, shown), Text())
            shown = []
        shown.append(index)
    yield from (_grid(section, rows, shown), Text())


def _grid(section: Section, rows: dict[str, list[Cell]], shown: list[int]) -> Table:
    table = Table(Column(overflow="fold"), box=None, padding=(0, 1, 0, 0), pad_edge=False)
    for index in shown:
        table.add_column(_text(f"  {section.runs[index].mode}"), justify="right", overflow="fold")
        table.add_column(style="dim", no_wrap=True)
    for name, cells in rows.items():
        texts = ["  " * ("." in name) + wording.label(name)]
        for cell in (cells[index] for index in shown):
            texts += [f"  {cell.value}", cell.aside and f"({cell.aside})"]
        table.add_row(*map(_text, texts), style="bold" if name == "exact" else None)
    return table


def _note(note: str) -> Text:
    return Text(printable(note, keep="\n"), "yellow")


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))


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
    return {(run.suite, run.name): run for run in report.runs}


def _lines(comparison: Comparison) -> Iterator[RenderableType]:
    before, after = comparison.before, comparison.after
    models = f" ({before.model} → {after.model})" if before.model != after.model else ""
    subject = f"{after.suite} {after.name}{models}"
    yield from finding_lines(finding(subject, comparison, with_metrics=False))
    for kind in ("broken", "fixed"):
        if ids := [name for name, change in comparison.changes.items() if change == kind]:
            yield Padding.indent(Text(printable(f"{kind}: {some(ids)}")), 2)
    if comparison.changes:
        yield Padding.indent(_shift_table(comparison), 1)
    yield Text()


def _shift_table(comparison: Comparison) -> Table:
    table = Table("", "before", "after", "change (95% interval)", "", box=None)
    for column in table.columns[1:3]:
        column.justify = "right"
    for name, shift in comparison.shifts.items():
        if not name.startswith("ungated_fields."):
            table.add_row(
                Text(printable(wording.label(name))),
                percent(shift.before),
                percent(shift.after),
                *(
                    (wording.points(shift), p_value(shift.p_value))
                    if shift.gained + shift.lost
                    else ()
                ),
            )
    return table
