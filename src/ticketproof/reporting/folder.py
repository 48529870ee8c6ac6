"""Writing a report folder."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from ticketproof.errors import TicketproofError
from ticketproof.files import replacing
from ticketproof.reporting.markdown import render_markdown
from ticketproof.reporting.page import render_page
from ticketproof.reporting.records import records
from ticketproof.reporting.report import Report
from ticketproof.reporting.summary import summarize
from ticketproof.strict import compact

ANSWERS, MARKDOWN, PAGE, SUMMARY = "answers.jsonl", "summary.md", "report.html", "summary.json"
FILES = (ANSWERS, MARKDOWN, PAGE, SUMMARY)  # the summary leaves last and arrives first
PREVIOUS = "previous"


def write_reports(report: Report, folder: Path) -> None:
    """Write the four files. The last run's move to `previous/` only once all four are ready."""
    if not report.sections:
        return
    check_destination(folder)
    runs = [run for section in report.sections for run in section.runs]
    markdown = render_markdown(report)
    contents: dict[str, Iterable[str]] = {
        ANSWERS: (compact(record) + "\n" for run in runs for record in records(run)),
        MARKDOWN: [markdown],
        PAGE: render_page(report),
    }
    with ExitStack() as stack:
        drafts = {
            name: stack.enter_context(replacing(folder / name)) for name in (*contents, SUMMARY)
        }
        hashes = {name: _write(drafts[name], parts) for name, parts in contents.items()}
        summary = summarize(report) | {"sha256": hashes}
        _write(drafts[SUMMARY], [json.dumps(summary, indent=2, ensure_ascii=False), "\n"])
        _rotate(folder)
    if job_summary := os.environ.get("GITHUB_STEP_SUMMARY"):
        with Path(job_summary).open("a", encoding="utf-8") as file:
            file.write(f"\n{markdown}")


def check_destination(folder: Path) -> None:
    """Refuse a folder where two runs would rotate someone else's file away for good."""
    if folder.exists() and not folder.is_dir():
        raise TicketproofError(f"{folder}: is a file; reports need a folder")
    for place in (folder, folder / PREVIOUS):
        present = [name for name in FILES if (place / name).exists()]
        if present and not _is_summary(place / SUMMARY):
            raise TicketproofError(
                f"{place / present[0]}: is not part of a report, and writing one would replace "
                "it; move it, or choose another folder for the reports"
            )


def _is_summary(path: Path) -> bool:
    try:
        summary = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(summary, dict) and summary.keys() >= {"format", "runs"}


def _write(path: Path, parts: Iterable[str]) -> str:
    """Write text piece by piece and return its SHA-256. A lone surrogate becomes its escape."""
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        file.writelines(parts)
    return sha256(path)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _rotate(folder: Path) -> None:
    if not (folder / SUMMARY).exists():
        return
    (folder / PREVIOUS).mkdir(exist_ok=True)
    for name in FILES:
        if (folder / name).exists():
            (folder / name).replace(folder / PREVIOUS / name)
        else:
            (folder / PREVIOUS / name).unlink(missing_ok=True)
