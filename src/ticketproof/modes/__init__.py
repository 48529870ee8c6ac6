"""The ways to answer a ticket."""

from functools import partial
from importlib import import_module

from ticketproof.backends import Backend
from ticketproof.errors import TicketproofError
from ticketproof.modes.base import Mode, Task
from ticketproof.settings import MODES, Settings
from ticketproof.suite import Suite

__all__ = ["Mode", "Task", "open_mode"]

_MODULES = {
    "free": "greedy",
    "constrained": "greedy",
    "scored": "scored",
    "fitted": "fitted",
    "majority": "baselines",
    "tfidf": "baselines",
}


def open_mode(
    name: str, suite: Suite, backend: Backend, settings: Settings, split: str = "test"
) -> Mode:
    if name not in MODES:
        raise TicketproofError(f"unknown mode {name!r}; the modes are {', '.join(MODES)}")
    task = Task(
        suite.contract,
        suite.prompt,
        suite.token_limit,
        suite.options.precision,
        read_dev=partial(suite.read, "dev"),
        answers_dev=split == "dev",
    )
    mode: type[Mode] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name.title())
    return mode(task, backend, settings)
