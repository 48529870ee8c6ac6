"""The side that adds up: the only process, or the xdist controller."""

from collections.abc import Generator

import pytest

from ticketproof.baselines import Baseline
from ticketproof.errors import TicketproofError
from ticketproof.experiment.ledger import Closing, Ledger
from ticketproof.experiment.records import Enrolment, Outcome
from ticketproof.plugin.planning import plan_of
from ticketproof.reporting import render_terminal
from ticketproof.text import printable

OUTCOME = "ticket_outcome"  # an attribute of a ticket's call report


class SessionTotals:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self.ledger = Ledger(plan_of(config))
        self._closing: Closing | None = None
        self._unwritten: Exception | None = None

    def enrol(self, enrolment: Enrolment) -> Baseline | None:
        return self.ledger.enrol(enrolment)

    def begin(self) -> None:
        """From here on, the session ends with reports, whatever happens."""
        if terminal := self.config.pluginmanager.get_plugin("terminalreporter"):
            for line in self.ledger.heading():
                terminal.write_line(printable(f"ticketproof: {line}"))
        self.config.pluginmanager.register(self)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if outcome := vars(report).pop(OUTCOME, None):  # the terminal keeps every report
            self.ledger.record(report.nodeid, Outcome.load(outcome))
        elif report.when == "setup" and not report.passed:
            self.ledger.record_loss(report.nodeid, f"its test's setup {report.outcome}")
        elif report.when not in ("setup", "call", "teardown"):
            self.ledger.record_loss(report.nodeid, "its worker died")

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if exitstatus == pytest.ExitCode.USAGE_ERROR and not self.ledger.has_outcomes:
            return  # refused at the start: the last run's reports stay where they are
        maxfail = self.config.option.maxfail
        if exitstatus == pytest.ExitCode.INTERRUPTED and 0 < (maxfail or 0) <= session.testsfailed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED  # `-x` under xdist, as without it
        try:
            self._closing = self.ledger.close(passing=exitstatus == pytest.ExitCode.OK)
        except (TicketproofError, OSError) as error:
            self._unwritten, session.exitstatus = error, 2
        else:
            if self._closing.failures and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # after the failures, where the eye lands
    def pytest_terminal_summary(
        self, terminalreporter: pytest.TerminalReporter
    ) -> Generator[None, None, None]:
        yield
        if self._unwritten:
            terminalreporter.write_line(printable(f"error: {self._unwritten}"), red=True)
        if self._closing:
            writer = self.config.get_terminal_writer()
            terminalreporter.section("ticketproof")
            text = render_terminal(self._closing.report, writer.fullwidth, writer.hasmarkup)
            terminalreporter.write_line(text)
            terminalreporter.write_line(printable(f"Reports: {self.ledger.choices.reports}"))
            for failure in self._closing.failures:
                terminalreporter.write_line(printable(f"FAILED {failure}"), red=True)
