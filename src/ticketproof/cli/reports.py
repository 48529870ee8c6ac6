"""The commands on answers that exist already."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

from ticketproof.errors import TicketproofError
from ticketproof.text import printable


def score(
    suite: Annotated[str, typer.Argument(metavar="SUITE", help="A folder, or a built-in name.")],
    answers: Annotated[
        Path,
        typer.Argument(
            metavar="ANSWERS.jsonl", help="Rows of id, mode, raw, finish_reason and optional error."
        ),
    ],
    reports: Annotated[Path, typer.Option(metavar="DIR", help="Where the reports go.")] = Path(
        "reports"
    ),
    split: Annotated[Literal["test", "dev"], typer.Option(help="The tickets answered.")] = "test",
    model: Annotated[str, typer.Option(metavar="NAME", help="Shown in reports.")] = "unknown model",
) -> None:
    """Score answers made elsewhere. A ticket with no row counts as an error."""
    from ticketproof.reporting.folder import write_reports
    from ticketproof.reporting.score import score_file
    from ticketproof.reporting.terminal import render_terminal, screen
    from ticketproof.suite import load_suite

    report = score_file(load_suite(suite), answers, split, model)
    write_reports(report, reports)
    typer.echo(render_terminal(report, *screen()))
    typer.echo(printable(f"Reports: {reports}"))
    if report.failed_gates:
        raise typer.Exit(1)


def compare(
    before: Annotated[Path, typer.Argument(metavar="DIR_A", help="The reports before a change.")],
    after: Annotated[Path, typer.Argument(metavar="DIR_B", help="The reports after it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Compare two report folders ticket by ticket: what moved, and is it more than noise?"""
    from ticketproof.reporting.folder import read_report
    from ticketproof.reporting.summary import summarize_comparison
    from ticketproof.reporting.terminal import Contrast, screen

    contrast = Contrast(read_report(before), read_report(after))
    if not contrast.comparisons:
        cause = f"{before} and {after} have no suite and mode in common."
        raise TicketproofError(" ".join([cause, *contrast.warnings]))
    if as_json:
        typer.echo(json.dumps([summarize_comparison(c) for c in contrast.comparisons], indent=2))
    else:
        typer.echo(contrast.render(*screen()))
    for warning in contrast.warnings:
        typer.echo(printable(warning), err=True)
