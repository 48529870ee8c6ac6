"""The `ticketproof` command.

Subcommands import the library inside their function, so that `--help` starts at once.
"""

import io
import sys
from typing import Annotated

import typer

from ticketproof.cli import reports, run, tickets, tools
from ticketproof.errors import TicketproofError
from ticketproof.text import printable


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("ticketproof", version("ticketproof"))
        raise typer.Exit


app = typer.Typer(
    help="Turn support tickets into JSON with a small local model, and measure it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


for command in (
    *(run.run, tickets.init, tickets.classify, tickets.add, tickets.audit, tickets.export),
    *(reports.score, reports.compare),
    *(tools.fetch, tools.inspect, tools.doctor, tools.clean),
):
    app.command()(command)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be outside the terminal's code page
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="ticketproof")
    except (TicketproofError, OSError) as error:
        print("error:", printable(str(error), keep="\n"), file=sys.stderr)
        sys.exit(2)
