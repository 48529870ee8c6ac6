"""Recorded answers: what a run is compared with, and what a reviewer reads in a diff."""

from ticketproof.snapshots.extension import TicketExtension

__all__ = ["TicketExtension"]
