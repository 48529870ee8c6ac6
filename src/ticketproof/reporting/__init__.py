"""Runs, shown in a terminal and kept as JSON, Markdown and a page."""

from ticketproof.reporting.contrast import Contrast
from ticketproof.reporting.folder import check_destination, write_reports
from ticketproof.reporting.outside import score_file
from ticketproof.reporting.report import Report
from ticketproof.reporting.stored import check_report, read_report
from ticketproof.reporting.summary import summarize_comparison
from ticketproof.reporting.terminal import render_terminal, screen

__all__ = [
    "Contrast",
    "Report",
    "check_destination",
    "check_report",
    "read_report",
    "render_terminal",
    "score_file",
    "screen",
    "summarize_comparison",
    "write_reports",
]
