from typing import Annotated

import typer

from ticketproof.settings import DEFAULT_MODEL


def fetch(
    models: Annotated[
        list[str] | None,
        typer.Argument(metavar="MODEL...", help=f"Locked names or hub ids [{DEFAULT_MODEL}]."),
    ] = None,
) -> None:
    """Download models and verify them against the lock file."""
    from ticketproof.models import locked_models, obtain

    for model in models or [DEFAULT_MODEL]:
        found = obtain(model)
        state = "verified" if found.name in locked_models() else "not in the lock file"
        print(f"{found.name}: {len(found.files)} files, {state}, in {found.folder}")
