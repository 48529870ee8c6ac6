from pathlib import Path
from typing import Annotated

import typer

from ticketproof.text import printable


def clean(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
    models: Annotated[bool, typer.Option("--models", help="The locked models too.")] = False,
    reports: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="DIR",
            exists=True,
            file_okay=False,
            help="A report folder. Repeatable [reports].",
        ),
    ] = None,
) -> None:
    """Remove reports, cached answers and fitted files. Snapshots and suites stay."""
    from ticketproof.reporting.wording import counted
    from ticketproof.upkeep.finding import size
    from ticketproof.upkeep.leftovers import Kept, find_leftovers

    found = list(find_leftovers(reports or [Path("reports")], models))
    for item in found:
        if isinstance(item, Kept):
            typer.echo(printable(f"Kept {item.why}"))
            continue
        if not dry_run:
            item.remove()
        verb, amount = "Would remove" if dry_run else "Removed", counted(item.count, "file")
        typer.echo(printable(f"{verb} {item.what}: {amount}, {size(item.size)}"))
    if not found:
        typer.echo("Nothing to remove.")
