"""`summary.md`: short enough for a comment on a pull request."""

import re
from collections.abc import Iterator

from ticketproof.reporting import wording
from ticketproof.reporting.report import (
    RANKING_NOTE,
    Report,
    Section,
    findings,
    metric_table,
    ranking_table,
)
from ticketproof.text import clipped, printable

MAX_CHARACTERS = 60_000  # GitHub refuses a comment past 65,536
_MAX_FIELDS = 10
_MAX_BROKEN = 5
_LEFT_OUT = {"time", "latency_median", "prompt_tokens", "answer_tokens"}
_LIVE = re.compile(r"((?:\b[a-z]{1,9}://|\bwww\.|(?<![\w.+-])[\w.+-]{0,64}@\w)[^\s`|\\]*)", re.I)
_MARKS = {"passed": "✅", "failed": "❌", "skipped": "➖"}


def render_markdown(report: Report) -> str:
    text = "\n\n".join(filter(None, _blocks(report))) + "\n"
    if len(text) > MAX_CHARACTERS:
        return text[:MAX_CHARACTERS].rpartition("\n\n")[0] + "\n\nThe rest is in report.html.\n"
    return text


def _blocks(report: Report) -> Iterator[str]:
    yield "## ticketproof"
    if report.warning:
        yield f"**{report.warning}**"
    if edits := [f"{part.suite}: {line}" for part in report.sections for line in part.edits]:
        yield from ("**Changes to the yardstick**", _notes(edits))
    yield "\n".join(
        f"- {_MARKS[gate.status]} **Gate {gate.status}:** {_escaped(str(gate))}"
        for gate in report.gates
    )
    yield _notes(report.acceptance)
    for section in report.sections:
        yield f"### {_escaped(section.suite)}"
        yield _escaped(f"{section.scope}, {', '.join(section.models)}")
        yield "\n".join(_findings(section))
        yield "\n".join(_ranking(section) if section.has_variants else _table(section))
        yield from _broken(section)
        yield _notes(section.notes)
    yield _notes(list(report.notes))
    yield "Ranges are 95% intervals. Every ticket is in report.html or answers.jsonl."


def _findings(section: Section) -> Iterator[str]:
    for finding in findings(section):
        yield f"- {_escaped(finding.subject)}: **{_escaped(finding.verdict)}**"
        yield from (f"  - {_escaped(detail)}" for detail in finding.details)


def _ranking(section: Section) -> Iterator[str]:
    heading, *rows = ranking_table(section)
    yield from (_row(*heading), _row("---", *["---:"] * 4, "---"))
    yield from (_row(*map(_escaped, row)) for row in rows)
    yield f"\n{RANKING_NOTE}"


def _table(section: Section) -> Iterator[str]:
    yield _row("", *(_escaped(run.mode) for run in section.runs))
    yield _row("---", *["---:"] * len(section.runs))
    few_fields = len(section.runs[0].contract.fields) <= _MAX_FIELDS
    for metric, cells in metric_table(section).items():
        if metric not in _LEFT_OUT and (few_fields or "." not in metric):
            name = "↳ " * ("." in metric) + wording.label(metric)
            texts = [name, *(f"{c.value} ({c.aside})" if c.aside else c.value for c in cells)]
            bold = "**" * (metric == "exact")
            yield _row(*(f"{bold}{_escaped(text)}{bold}" for text in texts))


def _broken(section: Section) -> Iterator[str]:
    if not (broken := section.broken):
        return
    shown = f", the first {_MAX_BROKEN}" if len(broken) > _MAX_BROKEN else ""
    yield f"<details><summary>{len(broken):,} broken{shown}</summary>"
    lines = [_row("mode", "ticket", "text", "was, rightly", "is now"), _row(*["---"] * 5)]
    for run, old, new in broken[:_MAX_BROKEN]:
        now = new.answer.error or new.answer.raw
        lines.append(
            _row(*map(_code, (run.name, new.ticket.id, new.ticket.text, old.answer.raw, now)))
        )
    yield "\n".join(lines)
    yield "</details>"


def _notes(notes: list[str]) -> str:
    """In a code block, since a note may hold a command, or quote a server."""
    if not notes:
        return ""
    text = "\n".join(printable(line) for note in notes for line in note.split("\n") if line)
    fence = "``" + _longer_backticks(text)
    return f"{fence}text\n{text}\n{fence}"


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _escaped(text: str) -> str:
    """GitHub finds links and @names after it has undone escapes, so those go in code spans."""
    parts = _LIVE.split(printable(text))
    parts[::2] = (re.sub(r"[\\`*\[\]<>|~&$@#]|\b_|_\b", r"\\\g<0>", part) for part in parts[::2])
    parts[1::2] = (f"`{part}`" for part in parts[1::2])
    return "".join(parts)


def _code(text: str) -> str:
    """A code span for a table: the one place where GitHub links no URL and pings no @name."""
    shown = printable(clipped(text, 160))
    # A table takes `\|` for a bar; parsers disagree when another backslash comes first.
    shown = shown.replace("\\|", "\\ |").replace("|", "\\|")
    ticks = _longer_backticks(shown)
    return f"{ticks} {shown} {ticks}"


def _longer_backticks(text: str) -> str:
    return "`" + max(re.findall("`+", text), key=len, default="")
