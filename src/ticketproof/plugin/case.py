"""What a test receives as `ticket_case`."""

from dataclasses import dataclass

import pytest

from ticketproof.answer import Answer
from ticketproof.experiment.plan import Trial
from ticketproof.experiment.records import Outcome
from ticketproof.scoring.verdict import Verdict, judge
from ticketproof.suite import Ticket
from ticketproof.text import printable


@dataclass(slots=True, eq=False, repr=False)
class TicketCase:
    """One ticket in one mode. It is answered just before its test runs."""

    trial: Trial
    index: int
    outcome: Outcome | None = None

    def __repr__(self) -> str:
        return printable(f"{self.trial.name}-{self.ticket.id}")

    @property
    def suite(self) -> str:
        return self.trial.suite.name

    @property
    def mode(self) -> str:
        return self.trial.mode

    @property
    def ticket(self) -> Ticket:
        return self.trial.tickets[self.index]

    @property
    def answer(self) -> Answer:
        assert self.outcome
        return self.outcome.answer

    @property
    def verdict(self) -> Verdict:
        return judge(self.answer, self.ticket.expected, self.trial.suite.contract)

    def check(self) -> None:
        """Fail on an error, a broken contract or a changed answer. A wrong label passes."""
        assert self.outcome
        if self.outcome.failure:
            pytest.fail(self.outcome.failure, pytrace=False)
