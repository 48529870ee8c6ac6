"""The experiment: one test for each ticket in each mode, of the suites in pytest.ini."""

import pytest


@pytest.mark.gpu
def test_ticket(ticket_case):
    ticket_case.check()
