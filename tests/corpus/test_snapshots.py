"""The committed baselines are those of today's suites, which takes no model to tell."""

from pathlib import Path

import pytest

from ticketproof.modes import DEFAULT_MODES
from ticketproof.settings import DEFAULT_MODEL
from ticketproof.snapshots.file import Setup, read_snapshots, snapshot_path
from ticketproof.suite import load_suite

SNAPSHOTS = Path(__file__).parents[1] / "gpu" / "__snapshots__"
RECORD = "record it with `pytest -m gpu --snapshot-update`"


@pytest.mark.parametrize("mode", DEFAULT_MODES)
def test_the_default_baselines_are_up_to_date(pytestconfig, mode):
    suites = [
        load_suite(path, pytestconfig.rootpath) for path in pytestconfig.getini("ticket_suite")
    ]
    assert suites
    for suite in suites:
        path = snapshot_path(SNAPSHOTS, suite.name, "test", mode, DEFAULT_MODEL)
        baseline = read_snapshots(path)
        assert baseline, f"{path.name} is missing; {RECORD}"
        tickets, setup = suite.read("test"), Setup.of(suite, {})
        for ticket in tickets:
            assert ticket.id in baseline.snapshots, f"{path.name} lacks {ticket.id}; {RECORD}"
            why = baseline.snapshots[ticket.id].why_outdated(ticket, setup, suite.contract)
            assert not why, f"{path.name} is out of date for {ticket.id}: {why}; {RECORD}"
        assert len(baseline.snapshots) == len(tickets), f"{path.name} has spare entries; {RECORD}"
