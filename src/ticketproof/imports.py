"""The user's own functions, named as `pkg.mod:fn`."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError, describe


def import_function(name: str, *folders: Path) -> Callable[..., Any]:
    """The current folder is importable, as with `python -m`, and so are `folders`."""
    for folder in (str(folder.resolve()) for folder in (*folders, Path())):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    module, _, member = name.rpartition(":")
    dotted = ".".join(Path(module.removesuffix(".py")).parts)  # people also type a file's path
    try:
        function = pkgutil.resolve_name(f"{dotted}:{member}")
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise TicketproofError(f"cannot import {name}: {describe(error)}") from None
    if not callable(function):
        raise TicketproofError(f"{name} is a {type(function).__name__}, not a function")
    return function  # type: ignore[no-any-return]
