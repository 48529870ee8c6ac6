"""The test file that `ticketproof run` gives to pytest."""

from ticketproof.plugin.cases import TicketCase


def test_ticket(ticket_case: TicketCase) -> None:
    ticket_case.check()
