"""Writing a report folder, reading it back, and checking that its files agree."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.files import (
    decode_at,
    locked,
    read_objects,
    read_text,
    replacing,
    sha256,
)
from ticketproof.metrics.run import Row, Run
from ticketproof.metrics.verdict import judge
from ticketproof.reporting.markdown import render_markdown
from ticketproof.reporting.page import render_page
from ticketproof.reporting.report import Report
from ticketproof.reporting.summary import FORMAT, answer_in, records, summarize, summarize_run
from ticketproof.strict import compact
from ticketproof.suite import Contract, Suite, Ticket
from ticketproof.suite.contract import check_schema
from ticketproof.suite.schema import Schema
from ticketproof.suite.scoring import Scoring
from ticketproof.text import counted

ANSWERS, MARKDOWN, PAGE, SUMMARY = "answers.jsonl", "summary.md", "report.html", "summary.json"
FILES = (ANSWERS, MARKDOWN, PAGE, SUMMARY)  # the summary leaves last and arrives first
PREVIOUS = "previous"

_COPIED = ["suite", "split", "mode", "model", "suite_size", "provenance", "notes"]
_COPIED += ["prompt", "examples", "variant"]  # which older reports lack


def _object(**members: str | Schema) -> Schema:
    rules = {name: {"type": m} if isinstance(m, str) else m for name, m in members.items()}
    return {"type": "object", "properties": rules, "required": list(rules)}


_NOTES = {"type": "array", "items": {"type": "string"}}
_RUN = _object(
    **dict.fromkeys(("suite", "split", "mode", "model"), "string"),
    **dict.fromkeys(("total", "suite_size"), "integer"),
    **dict.fromkeys(("counts", "fields", "provenance", "schema"), "object"),
    notes=_NOTES,
)
_RUN["properties"] |= {
    "variant": {"type": "string"},
    "scoring": {"type": "object", "additionalProperties": {"type": "string"}},
}
_SUMMARY = Contract(
    _object(
        format="integer",
        complete="boolean",
        partial="boolean",
        notes=_NOTES,
        runs={"type": "array", "items": _RUN},
        sha256="object",
    )
)
_RECORD = Contract(
    _object(
        **dict.fromkeys(("suite", "mode", "id", "text"), "string"),
        **dict.fromkeys(("expected", "columns"), "object"),
        tie="boolean",
    )
)


def write_reports(report: Report, folder: Path) -> None:
    """Write the four files. The last run's move to `previous/` only once all four are ready."""
    if not (report.sections or report.missing):
        return
    check_destination(folder)
    runs = [run for section in report.sections for run in section.runs]
    markdown = render_markdown(report)
    contents: dict[str, Iterable[str]] = {
        ANSWERS: (compact(record) + "\n" for run in runs for record in records(run)),
        MARKDOWN: [markdown],
        PAGE: render_page(report),
    }
    # Of two runs that end together, the second must find the first one's files, and keep them.
    with locked(folder / ".lock"), ExitStack() as stack:

        def write(name: str, parts: Iterable[str]) -> str:
            return _write(stack.enter_context(replacing(folder / name)), parts)

        hashes = {name: write(name, parts) for name, parts in contents.items()}
        summary = summarize(report) | {"sha256": hashes}
        write(SUMMARY, [json.dumps(summary, indent=2, ensure_ascii=False), "\n"])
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


def _rotate(folder: Path) -> None:
    if not (folder / SUMMARY).exists():
        return
    (folder / PREVIOUS).mkdir(exist_ok=True)
    for name in FILES:
        if (folder / name).exists():
            (folder / name).replace(folder / PREVIOUS / name)
        else:
            (folder / PREVIOUS / name).unlink(missing_ok=True)


def read_report(folder: Path | str) -> Report:
    """A folder's runs, judged again from their raw text. Baselines and gates are not kept."""
    summary = _read_summary(folder := Path(folder))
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
            problems += [f"{folder}: {run.suite} {run.name}: {drift}" for drift in drifts]
    return problems


def _read_summary(folder: Path) -> Any:
    path = folder / SUMMARY
    if not path.is_file():
        raise TicketproofError(f"{folder}: is not a report folder; it has no {SUMMARY}")
    summary = decode_at(read_text(path), path)
    version = summary.get("format") if isinstance(summary, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise TicketproofError(
            f"{path}: has format {version}, from a newer ticketproof; this one reads {FORMAT}"
        )
    if problem := _SUMMARY.problem(summary):
        raise TicketproofError(f"{path}: not as ticketproof writes it: {problem}")
    return summary


def _rebuild(folder: Path, summary: Any) -> Report:
    entries = {_key(entry): entry for entry in summary["runs"]}
    contracts = {key: _contract(entry, folder / SUMMARY) for key, entry in entries.items()}
    settled = {key: _settled(entry, contracts[key]) for key, entry in entries.items()}
    rows: dict[tuple[str, ...], dict[str, Row]] = defaultdict(dict)
    for line, record in read_objects(folder / ANSWERS):
        try:
            if problem := _RECORD.problem(record):
                raise ValueError(problem)
            if (key := _key(record)) not in contracts:
                raise ValueError(f"{SUMMARY} has no run {' '.join(key).rstrip()}")
            ticket = Ticket(record["id"], record["text"], record["expected"], record["columns"])
            if ticket.id in rows[key]:
                raise ValueError(f"a second row for {compact(ticket.id)}")
            answer, right = answer_in(record), record.get("ungated") or ()
            known = {name: name in right for name in settled[key]}
            verdict = judge(answer, ticket.expected, contracts[key], known)
            rows[key][ticket.id] = Row(ticket, answer, verdict, record["tie"])
        except ValueError as error:
            place = f"{folder / ANSWERS}:{line}"
            raise TicketproofError(f"{place}: not as ticketproof writes it: {error}") from None
    runs = []
    for key, entry in entries.items():
        facts = {name: entry[name] for name in _COPIED if name in entry}
        runs.append(Run(contract=contracts[key], rows=list(rows[key].values()), **facts))
    return Report(runs, summary["complete"], summary["notes"], summary["partial"])


def _key(named: Any) -> tuple[str, ...]:
    return named["suite"], named["mode"], str(named.get("variant", ""))


def _contract(entry: Any, source: Path) -> Contract:
    return check_schema(entry["schema"], str(source)).scored_by(Scoring(entry.get("scoring", {})))


def _settled(entry: Any, contract: Contract) -> list[str]:
    """The fields whose stored verdicts stand. Reading a report never runs code that it names."""
    if "scoring" not in entry and "uniqueItems" in compact(entry["schema"]):
        return list(contract.fields)  # from when a set had an order
    return list(filter(contract.scoring.calls, contract.fields))


def _miscounts(folder: Path, summary: Any, report: Report) -> Iterator[str]:
    runs = {(run.suite, run.mode, run.variant): run for run in report.runs}
    for entry in summary["runs"]:
        run = runs[entry["suite"], entry["mode"], entry.get("variant", "")]
        found = summarize_run(run) if run.rows else {"total": 0}
        if key := next(
            (k for k in ("total", "counts", "fields") if entry[k] != found.get(k)), None
        ):
            yield (
                f"{folder}: {run.suite} {run.name}: {SUMMARY} has {key} "
                f"{compact(entry[key])}, but {ANSWERS} gives {compact(found.get(key))}"
            )


def _edited(folder: Path, summary: Any) -> Iterator[str]:
    for name in (ANSWERS, MARKDOWN, PAGE):
        if not (folder / name).is_file():
            yield f"{folder / name}: is missing"
        elif sha256(folder / name) != summary["sha256"].get(name):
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
