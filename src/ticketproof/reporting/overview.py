"""The table and the findings that the terminal and Markdown share."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from ticketproof.reporting import wording
from ticketproof.reporting.report import Section
from ticketproof.scoring.comparison import Comparison
from ticketproof.scoring.run import Run
from ticketproof.scoring.totals import COUNTS

COSTS = ["time", "latency_mean", "latency_median", "latency_p95"]
COSTS += ["prompt_tokens", "answer_tokens", "cached", "retries", "ties"]


@dataclass(frozen=True)
class Cell:
    value: str
    aside: str = ""  # an interval, or a caveat


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: str
    details: list[str]
    tone: str  # "good", "bad" or "plain"


def figure_table(section: Section) -> dict[str, list[Cell]]:
    """By figure, a cell for each run. A figure that no run has is left out."""
    fields = [f"fields.{name}" for name in section.runs[0].contract.fields]
    order = ["model"] if len(section.models) > 1 else []
    order += ["tickets"] if len({len(run.rows) for run in section.runs}) > 1 else []
    order += [*COUNTS, "fields", *fields, "ungated_fields", "coverage", "precision"]
    order += ["calibration_error", *COSTS]
    columns = [dict(_cells(run)) for run in section.runs]
    return {
        figure: [column.get(figure, Cell("–")) for column in columns]
        for figure in order
        if any(figure in column for column in columns)
    }


def _cells(run: Run) -> Iterator[tuple[str, Cell]]:
    totals = run.totals
    yield "model", Cell(run.model)
    yield "tickets", Cell(f"{len(run.rows):,}")
    for figure, rate in totals.rates.items():
        yield figure, Cell(wording.percent(rate.value), wording.span(rate))
    for figure, value in totals.measures.items():
        if figure == "calibration_error":
            yield figure, Cell(wording.percent(value), "" if totals.calibrated else "uncalibrated")
        else:
            yield figure, Cell(wording.duration(value))
    if timed := len(totals.timings):
        aside = f"{timed:,} timed" if timed < len(run.rows) else ""
        yield "time", Cell(wording.duration(totals.seconds), aside)
    for kind, counts in totals.tokens.items():
        if counts:
            yield f"{kind}_tokens", Cell(f"{fmean(counts):,.1f}", "mean")
    for event, count in totals.events.items():
        if count:
            yield event, Cell(f"{count:,}")


def findings(section: Section) -> list[Finding]:
    """Each run against its baseline, then the modes against each other."""
    found = [
        finding(f"{run.mode} against {run.baseline_name}", run.against_baseline)
        for run in section.runs
        if run.against_baseline
    ]
    for pair in section.comparisons:
        subject = f"{pair.after.mode} against {pair.before.mode}"
        found.append(finding(subject, pair, with_figures=False))
    if section.overhead is not None:
        found.append(
            Finding("time of constrained over free", f"{section.overhead:+.1%}", [], "plain")
        )
    return found


def finding(subject: str, comparison: Comparison, with_figures: bool = True) -> Finding:
    details = [wording.details(comparison), with_figures and wording.moved_figures(comparison)]
    tone = "plain"
    if (exact := comparison.shifts.get("exact")) and exact.significant:
        tone = "good" if exact.difference > 0 else "bad"
    return Finding(subject, wording.verdict(comparison), [d for d in details if d], tone)
