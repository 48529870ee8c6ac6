"""The experiment: one test for each ticket in each mode, of the suites in pytest.ini."""

import pytest

from ticketproof.snapshots import TicketExtension


@pytest.fixture
def snapshot(snapshot):
    return snapshot.use_extension(TicketExtension)


@pytest.mark.gpu
def test_ticket(ticket_case, snapshot):
    if ticket_case.expects_snapshot:  # a model that was never recorded has none
        assert ticket_case.output == snapshot  # the raw text and finish reason, or a numerical tie
    ticket_case.check_answer()  # no error and, unless it is free, valid and ended on EOS
