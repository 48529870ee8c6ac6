"""`run` only translates its options and starts pytest."""

import os
import sys
from typing import Annotated, Any

import typer
from typer import Option

from ticketproof.cli import options
from ticketproof.cli.options import shared
from ticketproof.errors import TicketproofError
from ticketproof.files import PACKAGE
from ticketproof.settings import OPTIONS


def run(
    context: typer.Context,
    suite: Annotated[
        list[str], typer.Argument(metavar="SUITE...", help="Suite folders, or support or dossiers.")
    ],
    model: Annotated[list[str] | None, shared("model")] = None,
    mode: Annotated[list[str] | None, shared("mode")] = None,
    prompt: Annotated[list[str] | None, shared("prompt")] = None,
    examples: Annotated[list[str] | None, shared("examples")] = None,
    device: options.Device = "auto",
    dtype: options.Dtype = "auto",
    split: Annotated[str | None, shared("split")] = None,
    limit: Annotated[int | None, shared("limit")] = None,
    server: options.Servers = None,
    request: options.Request = None,
    concurrency: Annotated[int | None, shared("concurrency")] = None,
    retries: Annotated[int | None, shared("retries")] = None,
    timeout: Annotated[float | None, shared("timeout")] = None,
    reports: Annotated[str, shared("reports")] = "reports",
    snapshots: Annotated[str, shared("snapshots")] = "__snapshots__",
    baseline_ref: Annotated[str | None, shared("baseline_ref")] = None,
    require_baseline: Annotated[bool, shared("require_baseline")] = False,
    from_snapshots: Annotated[bool, shared("from_snapshots")] = False,
    no_cache: Annotated[bool, shared("no_cache")] = False,
    no_drafts: Annotated[bool, shared("no_drafts")] = False,
    snapshot_update: Annotated[
        bool, Option("--snapshot-update", help="Record the answers as the baseline.")
    ] = False,
    numprocesses: Annotated[
        int | None,
        Option(
            "-n", "--numprocesses", metavar="N", help="Workers, each with its own GPU or cores."
        ),
    ] = None,
    keyword: Annotated[
        str | None,
        Option("-k", "--keyword", metavar="EXPR", help="Only tests like support-free-test-017."),
    ] = None,
    exitfirst: Annotated[bool, Option("-x", "--exitfirst", help="Stop at a failure.")] = False,
    junitxml: Annotated[str | None, Option(metavar="FILE", help="Write a JUnit report.")] = None,
) -> None:
    """Answer the tickets of suites, check them against their baselines, and report.

    Repeat --model, --prompt or --examples to rank every combination of them.
    """
    import pytest

    folder = PACKAGE / "plugin" / "standalone"
    arguments = [str(folder), f"--config-file={folder / 'pytest.ini'}"]
    arguments += ["--capture=no"] * sys.stdout.isatty()  # which turns the dots into a bar
    for key, value in context.params.items():
        flag = ("--ticket-" if key in OPTIONS else "--") + key.replace("_", "-")
        arguments += _spelled("-k" if key == "keyword" else flag, value)
    for variable in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):  # meant for the user's own tests
        os.environ.pop(variable, None)
    status = pytest.main(arguments, [command := _Command()])
    if status == pytest.ExitCode.NO_TESTS_COLLECTED:
        raise TicketproofError(f"no ticket matches -k {keyword!r}")
    raise typer.Exit(130 if command.interrupted else min(status, 2))


class _Command:
    """A pytest plugin for what differs when the user typed `ticketproof run`."""

    interrupted = False

    def pytest_configure(self, config: Any) -> None:
        config.ticket_command = ["ticketproof", *sys.argv[1:]]

    def pytest_keyboard_interrupt(self, excinfo: Any) -> None:
        self.interrupted = excinfo.type is KeyboardInterrupt  # `-x` raises a subclass under xdist


def _spelled(flag: str, value: Any) -> list[str]:
    if value is None or isinstance(value, bool):
        return [flag] if value else []
    return [f"{flag}={one}" for one in (value if isinstance(value, list | tuple) else [value])]
