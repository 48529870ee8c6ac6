"""Options of the decoding benchmark, and its table of ratios."""

from collections import defaultdict

import pytest

TIMES = pytest.StashKey[dict]()


def pytest_addoption(parser):
    parser.addoption("--tickets", type=int, default=64, help="tickets for each kind of work")
    parser.addoption("--peers", help="a folder that benchmarks/peers/setup.sh has filled")
    parser.addoption("--generate", type=int, help="time transformers' generate at this batch size")


@pytest.fixture
def peers(pytestconfig):
    if not (home := pytestconfig.getoption("peers")):
        pytest.skip("give --peers=DIR, a folder that benchmarks/peers/setup.sh has filled")
    return home


@pytest.fixture(scope="session")
def times(pytestconfig):
    """Milliseconds a ticket, by work and then by engine."""
    return pytestconfig.stash.setdefault(TIMES, defaultdict(dict))


def pytest_terminal_summary(terminalreporter, config):
    for work, engines in config.stash.get(TIMES, {}).items():
        terminalreporter.section(work)
        ours = engines.get("ticketproof", (None,))[0]
        for engine, (milliseconds, remark) in sorted(engines.items(), key=lambda row: row[1]):
            ratio = f"{milliseconds / ours:5.1f}x" if ours else ""
            terminalreporter.line(f"{engine:28}{milliseconds:8.1f} ms a ticket {ratio}  {remark}")
