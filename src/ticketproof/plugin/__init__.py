"""The pytest plugin. Everyone's pytest loads it, so it idles until a test takes a suite."""

import sys
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from ticketproof.plugin.options import (
    USAGE_ERROR,
    add_options,
    as_usage_error,
    is_typed,
    mended_arguments,
)
from ticketproof.settings import SNAPSHOT_EXTENSION

if TYPE_CHECKING:
    from ticketproof.plugin.cases import TicketCase

_CASES = "ticketproof-cases"


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(tryfirst=True, specname="pytest_cmdline_main")
def pytest_find_the_ini_file(config: pytest.Config) -> int | None:
    if hasattr(config, "workerinput") or not (arguments := mended_arguments(config)):
        return None
    return pytest.main(arguments, config.invocation_params.plugins)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    """Our usage errors end with status 2, as in every other command."""
    try:
        return (yield)
    except pytest.UsageError as error:
        if not str(error).startswith(USAGE_ERROR):
            raise
        if not hasattr(config, "workerinput"):  # its controller speaks for a worker
            print("error:", str(error).removeprefix(USAGE_ERROR), file=sys.stderr)
        return 2


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop(session: pytest.Session) -> Generator[None, Any, Any]:
    try:
        return (yield)
    except pytest.UsageError as error:
        # Or syrupy would delete the snapshots of the tests that our error kept from running.
        if str(error).startswith(USAGE_ERROR):
            session.config.pluginmanager.unregister(name="syrupy")
        raise


pytest_collection = pytest_runtestloop


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "ticket_suite(*suites, modes=None): the suites and modes of a test that takes ticket_case",
    )
    if hasattr(config.option, "ignore_file_extensions"):  # syrupy deletes what it cannot place
        ignored = config.option.ignore_file_extensions or []
        config.option.ignore_file_extensions = [*ignored, SNAPSHOT_EXTENSION]
    if config.getoption("tx", None) and config.option.dist != "no":  # on a worker it is "no"
        from ticketproof.plugin.workers import Controller

        config.pluginmanager.register(Controller(config))


def pytest_sessionstart(session: pytest.Session) -> None:
    """A run that names a ref is held to it, even if it finds no ticket.

    A ref in the ini file spares a command that selects other tests.
    """
    config, option = session.config, session.config.option
    selects = (
        option.keyword or option.markexpr or option.file_or_dir or config.getoption("lf", False)
    )
    configured = option.ticket_baseline_ref or config.getini("ticket_baseline_ref")
    held = is_typed(config, "baseline_ref") or (configured and not selects)
    idle = option.collectonly or config.getoption("setuponly", False)
    if held and not idle and not hasattr(config, "workerinput"):
        from ticketproof.plugin.collector import Collector

        with as_usage_error():
            Collector.of(config)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    config = metafunc.config
    if "ticket_case" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker("ticket_suite")
    if marker or config.getoption("ticket_suite") or config.getini("ticket_suite"):
        from ticketproof.plugin.cases import Cases

        if not (cases := config.pluginmanager.get_plugin(_CASES)):
            config.pluginmanager.register(cases := Cases(config), _CASES)
        cases.parametrize(metafunc, marker)


@pytest.fixture
def ticket_case(request: pytest.FixtureRequest) -> "TicketCase":
    """One ticket in one mode: `.check()`, `.ticket`, `.answer`, `.verdict` and `.output`."""
    cases = request.config.pluginmanager.get_plugin(_CASES)
    if not cases or not hasattr(request, "param"):
        advice = "use @pytest.mark.ticket_suite(PATH), --ticket-suite or ticket_suite in ini"
        pytest.fail(f"no suite: {advice}", pytrace=False)
    case: TicketCase = cases.start(request)
    return case
