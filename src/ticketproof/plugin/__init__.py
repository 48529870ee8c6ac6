"""The pytest plugin. Everyone's pytest loads it, so it idles until a test takes a suite."""

import sys
from collections.abc import Generator
from typing import Any

import pytest

from ticketproof.plugin.arguments import add_options, mended_arguments
from ticketproof.plugin.refusal import Refusal
from ticketproof.settings import BASELINE_EXTENSION
from ticketproof.text import printable

_CASES = "ticketproof-cases"


def pytest_addoption(parser: pytest.Parser) -> None:
    add_options(parser)


@pytest.hookimpl(tryfirst=True, specname="pytest_cmdline_main")
def pytest_start_again(config: pytest.Config) -> int | None:
    if hasattr(config, "workerinput") or not (arguments := mended_arguments(config)):
        return None
    return pytest.main(arguments, config.invocation_params.plugins)


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, Any, Any]:
    try:
        return (yield)
    except Refusal as refusal:
        if not hasattr(config, "workerinput"):  # its controller speaks for a worker
            print("error:", printable(str(refusal), keep="\n"), file=sys.stderr)
        return 2


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "ticket_suite(*suites, modes=None): the suites and modes of a test that takes ticket_case",
    )
    if hasattr(config.option, "ignore_file_extensions"):  # or syrupy would delete our baselines
        ignored = config.option.ignore_file_extensions or []
        config.option.ignore_file_extensions = [*ignored, BASELINE_EXTENSION]
    if config.pluginmanager.hasplugin("xdist") and config.getoption("tx"):
        from ticketproof.plugin.controller import Controller

        config.pluginmanager.register(Controller(config))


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
def ticket_case() -> None:
    """One ticket in one mode: `.check()`, `.ticket`, `.answer` and `.verdict`."""
    # Reached only with no suite; otherwise parametrization takes this fixture's place.
    message = "no suite: use @pytest.mark.ticket_suite(PATH), --ticket-suite or ticket_suite in ini"
    pytest.fail(message, pytrace=False)
