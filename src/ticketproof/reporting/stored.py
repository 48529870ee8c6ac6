"""Reading a report folder back, and checking that its files agree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.files import read_text
from ticketproof.reporting.folder import ANSWERS, MARKDOWN, PAGE, SUMMARY, sha256
from ticketproof.reporting.records import answer_in
from ticketproof.reporting.report import Report
from ticketproof.reporting.summary import FORMAT, summarize_run
from ticketproof.reporting.wording import counted
from ticketproof.scoring.run import Row, Run
from ticketproof.strict import compact
from ticketproof.suite import Suite, Ticket
from ticketproof.suite.jsonl import decode_at, read_objects
from ticketproof.suite.vetting import check_schema

_COPIED = ("suite", "split", "mode", "model", "suite_size", "provenance", "notes")


def read_report(folder: Path) -> Report:
    """A folder's runs, judged again from their raw text. Baselines and gates are not kept."""
    summary = _read_summary(folder)
    report = _rebuild(folder, summary)
    for problem in _miscounts(folder, summary, report):
        raise TicketproofError(problem)
    return report


def check_report(folder: Path, suites: Iterable[Suite] = ()) -> list[str]:
    """Where a folder's files disagree with each other, or with those of `suites` that they name."""
    try:
        summary = _read_summary(folder)
        report = _rebuild(folder, summary)
        problems = [*_miscounts(folder, summary, report), *_edited(folder, summary)]
    except TicketproofError as error:
        return [str(error)]
    named = {suite.name: suite for suite in suites}
    for run in report.runs:
        if run.suite in named:
            drifts = _drifts(run, named[run.suite])
            problems += [f"{folder}: {run.suite} {run.mode}: {drift}" for drift in drifts]
    return problems


@contextmanager
def _as_written(place: object) -> Iterator[None]:
    """Whatever goes wrong with the shape of our own file, someone else changed it."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise TicketproofError(f"{place}: not as ticketproof writes it: {cause}") from None


def _read_summary(folder: Path) -> Any:
    path = folder / SUMMARY
    if not path.is_file():
        raise TicketproofError(f"{folder}: is not a report folder; it has no {SUMMARY}")
    summary = decode_at(read_text(path), path)
    with _as_written(path):
        if summary["format"] > FORMAT:
            raise TicketproofError(
                f"{path}: has format {summary['format']}, from a newer ticketproof; "
                f"this one reads format {FORMAT}"
            )
    return summary


def _rebuild(folder: Path, summary: Any) -> Report:
    rows: dict[tuple[str, str], dict[str, Row]] = defaultdict(dict)
    with _as_written(folder / SUMMARY):
        entries = {(entry["suite"], entry["mode"]): entry for entry in summary["runs"]}
        contracts = {
            key: check_schema(entry["schema"], str(folder / SUMMARY))
            for key, entry in entries.items()
        }
    for line, record in read_objects(folder / ANSWERS):
        with _as_written(f"{folder / ANSWERS}:{line}"):
            if (key := (record["suite"], record["mode"])) not in contracts:
                raise ValueError(f"{SUMMARY} has no run {' '.join(key)}")
            ticket = Ticket(record["id"], record["text"], record["expected"], record["columns"])
            if ticket.id in rows[key]:
                raise ValueError(f"a second row for {compact(ticket.id)}")
            row = Row.judged(ticket, answer_in(record), contracts[key], record["tie"])
            rows[key][ticket.id] = row
    with _as_written(folder / SUMMARY):
        runs = [
            Run(
                contract=contracts[key],
                rows=list(rows[key].values()),
                **{name: entry[name] for name in _COPIED},
            )
            for key, entry in entries.items()
        ]
        return Report(runs, summary["complete"], summary["notes"], summary["partial"])


def _miscounts(folder: Path, summary: Any, report: Report) -> Iterator[str]:
    with _as_written(folder / SUMMARY):
        for entry, run in zip(summary["runs"], report.runs, strict=True):
            found = summarize_run(run) if run.rows else {"total": 0}
            for key in ("total", "counts", "fields"):
                if entry[key] != found[key]:
                    yield (
                        f"{folder}: {run.suite} {run.mode}: {SUMMARY} has {key} "
                        f"{compact(entry[key])}, but {ANSWERS} gives {compact(found[key])}"
                    )
                    break


def _edited(folder: Path, summary: Any) -> Iterator[str]:
    with _as_written(folder / SUMMARY):
        for name in (ANSWERS, MARKDOWN, PAGE):
            if not (folder / name).is_file():
                yield f"{folder / name}: is missing"
            elif sha256(folder / name) != summary["sha256"][name]:
                yield f"{folder / name}: was edited, or is from another run than {SUMMARY}"


def _drifts(run: Run, suite: Suite) -> Iterator[str]:
    if run.contract.digest != suite.contract.digest:
        yield "the suite's schema has changed"
    tickets = {t.id: t for t in suite.read(run.split)} if suite.has(run.split) else {}
    if len(tickets) != run.suite_size:
        yield f"the suite had {counted(run.suite_size, 'ticket')} and now has {len(tickets):,}"
    changed = [
        then.id
        for then in (row.ticket for row in run.rows)
        if not (now := tickets.get(then.id))
        or now.text != then.text
        or not suite.contract.same(now.expected, then.expected)
    ]
    if changed:
        yield f"{counted(len(changed), 'ticket')} changed or left the suite, such as {changed[0]}"
