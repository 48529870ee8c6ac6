"""Runs, shown in a terminal and kept as JSON, Markdown and a page."""

from ticketproof.reporting.folder import check_report, read_report

__all__ = ["check_report", "read_report"]
