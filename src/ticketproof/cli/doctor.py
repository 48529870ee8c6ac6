from pathlib import Path
from typing import Annotated

import typer

from ticketproof.settings import DEFAULT_MODEL, Settings


def doctor(
    model: Annotated[str, typer.Option(metavar="NAME", help="The model to run.")] = DEFAULT_MODEL,
    device: Annotated[str, typer.Option(metavar="D", help="auto, cpu, mps or cuda[:N].")] = "auto",
    dtype: Annotated[str, typer.Option(metavar="T", help="auto, or one like bfloat16.")] = "auto",
    reports: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A report folder to check [reports].")
    ] = None,
    suite: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A suite of that report. Repeatable.")
    ] = None,
) -> None:
    """Check the environment, the model's files and the last report. Downloads nothing."""
    from ticketproof.reporting.wording import counted
    from ticketproof.upkeep.diagnosis import diagnose

    problems = 0
    for finding in diagnose(Settings(model, device, dtype), reports, suite or []):
        typer.echo(finding)
        problems += finding.state == "problem"
    typer.echo(f"\n{counted(problems, 'problem')}." if problems else "\nNo problem found.")
    raise typer.Exit(1 if problems else 0)
