"""The ways to answer a ticket. Every pytest run loads this registry, so it imports no mode."""

import re
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ticketproof.errors import TicketproofError
from ticketproof.imports import import_function

if TYPE_CHECKING:
    from ticketproof.backends import Backend
    from ticketproof.modes.base import Mode
    from ticketproof.settings import Settings
    from ticketproof.suite import Suite

MODES = {
    "free": "generate:Free",
    "constrained": "generate:Constrained",
    "scored": "generate:Scored",
    "fitted": "fitted.mode:Fitted",
    "majority": "simple:Majority",
    "tfidf": "simple:Tfidf",
}
DEFAULT_MODES = ("free", "constrained")
_TAKEN = {*MODES, "min", "max", "not_worse"}  # the last three in `[gates]`

UserFunction = Callable[[Any], Any]
ModeInput = str | UserFunction  # a built-in mode's name, "pkg.mod:fn", or the function itself


def resolve(mode: ModeInput, *folders: Path) -> tuple[str, UserFunction | None]:
    """A mode's name and, if it is the user's own, its function, which `folders` may hold."""
    if isinstance(mode, str) and ":" not in mode:
        if mode.lower() not in MODES:
            known = f"{', '.join(MODES)}, or your own function as pkg.mod:fn"
            raise TicketproofError(f"unknown mode {mode!r}; the modes are {known}")
        return mode.lower(), None
    if isinstance(mode, str):
        name, function = re.split("[:.]", mode)[-1], import_function(mode, *folders)
    else:
        name, function = getattr(mode, "__name__", ""), mode
    if not (callable(function) and name.isidentifier()):
        raise TicketproofError(
            f"a mode is named as its function, and {mode!r} has no name; give it as pkg.mod:name"
        )
    if name.casefold() in _TAKEN:
        raise TicketproofError(f"the name {name} is taken by ticketproof; rename the function")
    return name, function


def mode_class(name: str) -> type["Mode"]:
    """Any name that is not built in is a function's."""
    module, _, member = MODES.get(name, "function:Function").partition(":")
    kind: type[Mode] = getattr(import_module(f"{__name__}.{module}"), member)
    return kind


def open_mode(
    name: str,
    suite: "Suite",
    backend: "Backend",
    settings: "Settings",
    split: str = "test",
    function: UserFunction | None = None,
) -> "Mode":
    from ticketproof.modes.base import Inputs

    return mode_class(name)(name, Inputs.of(suite, split, function), backend, settings)
