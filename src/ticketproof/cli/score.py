from pathlib import Path
from typing import Annotated, Literal

import typer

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
    from ticketproof.reporting import render_terminal, score_file, screen, write_reports
    from ticketproof.suite import load_suite

    report = score_file(load_suite(suite), answers, split, model)
    write_reports(report, reports)
    typer.echo(render_terminal(report, *screen()))
    typer.echo(printable(f"Reports: {reports}"))
    if report.failed_gates:
        raise typer.Exit(1)
