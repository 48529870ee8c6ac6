"""A suite is a folder: a contract, labelled tickets, a prompt and options."""

from ticketproof.suite.contract import Contract, Field
from ticketproof.suite.folder import Suite, load_suite
from ticketproof.suite.tickets import Ticket

__all__ = ["Contract", "Field", "Suite", "Ticket", "load_suite"]
