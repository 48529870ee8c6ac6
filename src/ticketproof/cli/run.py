"""`run` only translates its options and starts pytest."""

import inspect
import os
import sys
from typing import Annotated, Any

import typer

from ticketproof.errors import TicketproofError
from ticketproof.experiment.options import OPTIONS, Option
from ticketproof.files import PACKAGE

_SHARED = [option for option in OPTIONS if option.name != "suite"]
_PYTESTS = (
    Option("snapshot-update", bool, None, "Record the answers as the baseline."),
    Option("numprocesses", int, "N", "Workers, each with its own GPU or share of the cores."),
    Option("keyword", str, "EXPR", "Only tests whose id, as in support-free-test-017, matches."),
    Option("exitfirst", bool, None, "Stop at the first failure."),
    Option("junitxml", str, "FILE", "Write a JUnit report too."),
)
_SHORT = {"numprocesses": "-n", "keyword": "-k", "exitfirst": "-x"}


def run(suites: list[str], **given: Any) -> None:
    """Answer the tickets of suites, check them against their baselines, and report."""
    import pytest

    given["reports"] = given["reports"] or "reports"
    given["snapshots"] = given["snapshots"] or "__snapshots__"
    folder = PACKAGE / "plugin" / "standalone"
    arguments = [str(folder), f"--config-file={folder / 'pytest.ini'}"]
    arguments += ["--capture=no"] * sys.stdout.isatty()  # which turns the dots into a bar
    arguments += [f"--ticket-suite={suite}" for suite in suites]
    for option in _SHARED:
        arguments += _spelled(f"--ticket-{option.name}", given[option.key])
    for option in _PYTESTS:
        arguments += _spelled(_SHORT.get(option.name, f"--{option.name}"), given[option.key])
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):  # meant for the user's own tests
        os.environ.pop(variable, None)
    status = pytest.main(arguments, [door := _Door()])
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise TicketproofError(f"no ticket matches -k {given['keyword']!r}")
    raise typer.Exit(130 if door.interrupted else min(status, 2))


class _Door:
    """A pytest plugin for what differs when the user typed `ticketproof run`."""

    interrupted = False

    def pytest_configure(self, config: Any) -> None:
        config.ticket_command = ["ticketproof", *sys.argv[1:]]

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt  # `-x` raises a subclass under xdist


def _spelled(flag: str, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    return [f"{flag}={one}" for one in (value if isinstance(value, list) else [value])]


def _parameter(option: Option) -> inspect.Parameter:
    flags = filter(None, [_SHORT.get(option.name), f"--{option.name}"])
    kind = {list: list[str] | None, bool: bool}.get(option.kind) or option.kind | None
    annotation = Annotated[kind, typer.Option(*flags, metavar=option.metavar, help=option.help)]  # type: ignore[valid-type]
    default = False if option.kind is bool else None
    return inspect.Parameter(option.key, _BY_NAME, default=default, annotation=annotation)


# typer reads a command's options from its signature, so build that from the shared table.
_BY_NAME = inspect.Parameter.KEYWORD_ONLY
_SUITES = typer.Argument(metavar="SUITE...", help="Suite folders, or support or dossiers.")
_PARAMETERS = [
    inspect.Parameter("suites", _BY_NAME, annotation=Annotated[list[str], _SUITES]),
    *map(_parameter, (*_SHARED, *_PYTESTS)),
]
run.__signature__ = inspect.Signature(_PARAMETERS)  # type: ignore[attr-defined]
run.__annotations__ = {parameter.name: parameter.annotation for parameter in _PARAMETERS}
