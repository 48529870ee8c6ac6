"""How `ticketproof run` looks: a progress bar on a terminal, and only the first failures."""

from collections.abc import Generator
from typing import Any

import pytest
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

FAILURES_SHOWN = 10


def pytest_sessionstart(session: pytest.Session) -> None:
    if session.config.option.capture == "no" and not hasattr(session.config, "workerinput"):
        session.config.pluginmanager.register(Bar(session))


@pytest.hookimpl(wrapper=True)
def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> Generator[None]:
    stats = terminalreporter.stats
    if len(failed := stats.get("failed", [])) <= FAILURES_SHOWN:
        return (yield)
    stats["failed"] = failed[:FAILURES_SHOWN]
    yield
    stats["failed"] = failed
    more = len(failed) - FAILURES_SHOWN
    terminalreporter.write_line(f"\n... and {more:,} more. -k selects tests; --junitxml keeps all.")


class Bar:
    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        self._progress = Progress(
            *("answering", BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()),
            speed_estimate_period=600,  # answers come in bursts, a batch at a time
            refresh_per_second=2,
            transient=True,
        )
        self._task = self._progress.add_task("")

    @pytest.hookimpl(trylast=True)  # after the line that names the model
    def pytest_runtest_logreport(self) -> None:
        self._progress.update(self._task, total=self._session.testscollected)
        self._progress.start()

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(self) -> Generator[None, Any, tuple[str, str, str]]:
        category, _, _ = yield
        return category, "", ""

    def pytest_runtest_logfinish(self) -> None:
        self._progress.advance(self._task)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None]:
        self._progress.stop()
        return (yield)
