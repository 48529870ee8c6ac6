"""The report as text for a terminal."""

import io
from collections.abc import Iterable, Iterator

from rich.cells import cell_len
from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from ticketproof.reporting import wording
from ticketproof.reporting.overview import Cell, Finding, figure_table, findings
from ticketproof.reporting.report import Report, Section
from ticketproof.text import printable

_STYLES = {"good": "green", "passed": "green", "bad": "bold red", "failed": "bold red"}
_GAP = 3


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
        yield from _table(section, width)
        for finding in findings(section):
            yield from finding_lines(finding)
        yield from map(_note, section.notes)
        yield Text()
    if report.sections:
        yield Text("Ranges are 95% intervals.", "dim")
    yield from map(_note, report.notes)
    if report.warning:
        yield Text(report.warning, "bold red")
    for gate in report.gates:
        yield _text(f"gate {gate.status}: ", _STYLES.get(gate.status, "yellow")) + _text(str(gate))


def _table(section: Section, width: int) -> Iterator[Text]:
    """Figures down and modes across, in as many blocks as the width needs."""
    table = figure_table(section)
    names = ["", *("  " * ("." in figure) + wording.label(figure) for figure in table)]
    margin = _aligned([_text(name) for name in names])
    blocks = [margin]
    for index, run in enumerate(section.runs):
        column = _column(run.mode, [cells[index] for cells in table.values()])
        if blocks[-1] is not margin and blocks[-1][0].cell_len + column[0].cell_len > width:
            blocks.append(margin)
        blocks[-1] = [left + right for left, right in zip(blocks[-1], column, strict=True)]
    for block in blocks:
        for figure, line in zip(["", *table], block, strict=True):
            if figure in ("", "exact"):
                line.stylize("bold")
            yield line
        yield Text()


def _column(mode: str, cells: list[Cell]) -> list[Text]:
    values = [printable(text) for text in (mode, *(cell.value for cell in cells))]
    asides = ["", *(cell.aside and f" ({cell.aside})" for cell in cells)]
    end = max(map(cell_len, values)) + _GAP
    return _aligned(
        [
            Text.assemble(" " * (end - cell_len(value)), value, (aside, "dim"))
            for value, aside in zip(values, asides, strict=True)
        ]
    )


def _aligned(texts: list[Text]) -> list[Text]:
    widest = max(text.cell_len for text in texts)
    return [text + " " * (widest - text.cell_len) for text in texts]


def _note(note: str) -> Text:
    return Text(printable(note, keep="\n"), "yellow")


def _text(text: str, style: str = "") -> Text:
    return Text.assemble((printable(text), style))
