"""The ways to answer a ticket. Every pytest run loads this registry, so it imports no mode."""

from importlib import import_module
from typing import TYPE_CHECKING

from ticketproof.errors import TicketproofError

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


def mode_class(name: str) -> type["Mode"]:
    if name not in MODES:
        raise TicketproofError(f"unknown mode {name!r}; the modes are {', '.join(MODES)}")
    module, _, member = MODES[name].partition(":")
    kind: type[Mode] = getattr(import_module(f"{__name__}.{module}"), member)
    return kind


def open_mode(
    name: str, suite: "Suite", backend: "Backend", settings: "Settings", split: str = "test"
) -> "Mode":
    from ticketproof.modes.base import Inputs

    return mode_class(name)(name, Inputs.of(suite, split), backend, settings)
