"""From pytest's configuration to the library's plan."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from ticketproof.errors import TicketproofError
from ticketproof.experiment.choices import read_choices, read_modes
from ticketproof.experiment.plan import Plan, Trial
from ticketproof.plugin.arguments import given_options, record_command, setting
from ticketproof.settings import DEFAULT_MODES

_PLAN = pytest.StashKey[Plan]()


def plan_of(config: pytest.Config) -> Plan:
    if _PLAN not in config.stash:
        update = config.getoption("update_snapshots", False)
        choices = read_choices(
            given_options(config), config.rootpath, update, record_command(config)
        )
        config.stash[_PLAN] = Plan(choices)
    return config.stash[_PLAN]


def trials_of(config: pytest.Config, marker: pytest.Mark | None, test: Path) -> Iterator[Trial]:
    """The command line wins over a test's marker, and the marker over the ini file."""
    locations, base = setting(config, "suite")
    modes, _ = setting(config, "mode")
    if marker:
        if unknown := marker.kwargs.keys() - {"modes"}:
            raise TicketproofError(
                f"{test}: ticket_suite takes suites and modes=, not {min(unknown)}="
            )
        if marker.args and not config.getoption("ticket_suite"):
            locations, base = marker.args, test.parent
        if not config.getoption("ticket_mode"):
            modes = marker.kwargs.get("modes") or modes
    if not locations:
        raise TicketproofError(f"{test}: ticket_suite names no suite")
    for location in locations:
        for mode in read_modes(modes or DEFAULT_MODES):
            yield plan_of(config).trial(str(location), base, mode, test.parent)
