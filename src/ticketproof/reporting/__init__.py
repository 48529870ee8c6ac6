"""Runs, shown in a terminal and kept as JSON, Markdown and a page."""

from ticketproof.reporting.folder import check_destination, write_reports
from ticketproof.reporting.report import Report
from ticketproof.reporting.terminal import render_terminal

__all__ = ["Report", "check_destination", "render_terminal", "write_reports"]
