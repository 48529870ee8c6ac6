import json
from pathlib import Path
from typing import Annotated

import typer

from ticketproof.errors import TicketproofError
from ticketproof.text import printable


def compare(
    before: Annotated[Path, typer.Argument(metavar="DIR_A", help="The reports before a change.")],
    after: Annotated[Path, typer.Argument(metavar="DIR_B", help="The reports after it.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON list.")] = False,
) -> None:
    """Compare two report folders ticket by ticket: what moved, and is it more than noise?"""
    from ticketproof.reporting import Contrast, read_report, screen, summarize_comparison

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
