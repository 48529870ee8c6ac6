"""The commands on models and on this machine."""

from pathlib import Path
from typing import Annotated

import typer

from ticketproof.cli import options
from ticketproof.settings import DEFAULT_MODEL, Settings
from ticketproof.text import printable


def fetch(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL...", help=f"Locked names or hub ids [{DEFAULT_MODEL}]."),
    ] = None,
) -> None:
    """Download models and verify them against the lock file."""
    from ticketproof.backends.store import locked_models, obtain

    for model in models or [DEFAULT_MODEL]:
        found = obtain(model)
        state = "verified" if found.name in locked_models() else "not in the lock file"
        print(f"{found.name}: {len(found.files)} files, {state}, in {found.folder}")


def inspect(
    suite: Annotated[str, typer.Argument(help="A suite folder, or a built-in suite's name.")],
    model: Annotated[str, typer.Option(help="Whose tokenizer and chat template.")] = DEFAULT_MODEL,
    text: Annotated[str | None, typer.Option(help="A ticket [the suite's first].")] = None,
    most: Annotated[int, typer.Option(min=1, help="How many answers to list.")] = 48,
) -> None:
    """Show the prompt as sent, the answers, their tokens and the trie."""
    from ticketproof.inspection import describe
    from ticketproof.suite import load_suite

    for line in describe(load_suite(suite), model, text, most):
        print(line)


def doctor(
    model: options.Model = None,
    device: options.Device = Settings.device,
    dtype: options.Dtype = Settings.dtype,
    reports: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A report folder to check [reports].")
    ] = None,
    suite: Annotated[
        list[str] | None, typer.Option(metavar="PATH", help="A suite of that report. Repeatable.")
    ] = None,
) -> None:
    """Check the environment, the model's files and the last report. Downloads nothing."""
    from ticketproof.doctor import diagnose
    from ticketproof.text import counted

    problems = 0
    for finding in diagnose(Settings(model, device, dtype), reports, suite or []):
        typer.echo(finding)
        problems += finding.state == "problem"
    typer.echo(f"\n{counted(problems, 'problem')}." if problems else "\nNo problem found.")
    raise typer.Exit(1 if problems else 0)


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
    from ticketproof.clean import Kept, find_leftovers
    from ticketproof.doctor import size
    from ticketproof.text import counted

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
