"""Scoring answers that were made elsewhere."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.files import read_objects
from ticketproof.metrics.gates import GateResult
from ticketproof.metrics.run import Row, Run
from ticketproof.modes import MODES
from ticketproof.reporting.report import Report
from ticketproof.reporting.summary import answer_in, required
from ticketproof.strict import compact
from ticketproof.suite import Suite
from ticketproof.text import counted, some

MAX_MODES = 1000
MAX_ROWS = 5_000_000  # each mode gets a row for every ticket, answered or not
_Name = tuple[str, str]  # a mode and, in a report that has several, its variant
_MISSING = Answer.failed("the file has no answer for this ticket")


def score_file(
    suite: Suite, path: Path, split: str = "test", model: str = "unknown model"
) -> Report:
    """A run for each mode in the file. A ticket with no row counts as an error."""
    tickets = suite.read(split)
    suite.contract.scoring.load()
    modes, skipped = _read(path, suite.name, split, {t.id: t.text for t in tickets})
    provenance = {"answers": path.name, "hashes": suite.hashes(tickets)}
    runs = []
    for (mode, variant), answers in modes.items():
        rows = [Row.judged(t, answers.get(t.id, _MISSING), suite.contract) for t in tickets]
        missing = len(tickets) - len(answers)
        notes = [f"{counted(missing, 'ticket')} with no row counted as errors"] if missing else []
        facts = (suite.name, split, mode, model, suite.contract, rows, len(tickets), provenance)
        runs.append(Run(*facts, suite.options, notes, dev_copies=suite.dev_copies, variant=variant))
    notes = [f"Skipped {counted(skipped, 'row')} of other suites."] if skipped else []
    return Report(runs, complete=True, notes=notes, missing=list(_unmeasured(suite, runs)))


def _unmeasured(suite: Suite, runs: Sequence[Run]) -> Iterator[GateResult]:
    """Where scoring has shown nothing, which must not look like a pass."""
    gates = suite.options.gates
    if gates and not any(gate.covers(run.mode) for gate in gates for run in runs):
        gated = some(sorted({str(gate.mode) for gate in gates}))
        cause = f"the suite's gates are for {gated}, so none was checked"
        yield GateResult(suite.name, some(run.mode for run in runs), "gated", "failed", cause)
    for run in (run for run in runs if run.totals.rates["errors"].value == 1):
        yield GateResult(suite.name, run.mode, "answered", "failed", "every ticket is an error")


def _read(
    path: Path, suite: str, split: str, texts: Mapping[str, str]
) -> tuple[dict[_Name, dict[str, Answer]], int]:
    """Answers by mode and ticket id, and how many rows belong to other suites."""
    modes: dict[_Name, dict[str, Answer]] = defaultdict(dict)
    lines: dict[tuple[_Name, str], int] = {}
    spellings = {mode: mode for mode in MODES}  # "Free" and "free" are one mode
    skipped = 0
    for line, record in read_objects(path):
        if record.get("suite") not in (None, suite):
            skipped += 1
            continue
        try:
            name, mode = _name(record, "id"), _name(record, "mode")
            mode = spellings.setdefault(normalize("NFKC", mode).casefold(), mode)
            run = mode, _name(record, "variant") if record.get("variant") else ""
            if name not in texts:
                raise ValueError(f"{suite} has no {split} ticket with the id {compact(name)}")
            text = record.get("text")
            if isinstance(text, str) and normalize("NFC", text) != texts[name]:
                raise ValueError(
                    f'the "text" of {compact(name)} is not the one that {suite} has now'
                )
            if (first := lines.setdefault((run, name), line)) != line:
                raise ValueError(f"{compact(name)} in mode {compact(mode)} is also on line {first}")
            modes[run][name] = answer_in(record)
            if len(modes) > MAX_MODES or len(modes) * len(texts) > MAX_ROWS:
                raise ValueError(
                    f"too many modes: the limits are {MAX_MODES:,} modes, "
                    f"and {MAX_ROWS:,} for modes times tickets"
                )
        except ValueError as error:
            raise TicketproofError(f"{path}:{line}: {error}") from None
    if not modes:
        others = f' whose "suite" is {compact(suite)}' if skipped else ""
        raise TicketproofError(f"{path}: holds no answers{others}")
    return modes, skipped


def _name(record: Mapping[str, Any], key: str) -> str:
    value = required(record, key)
    if type(value) not in (str, int) or not 0 < len(name := str(value).strip()) <= 200:
        raise ValueError(f'"{key}" must be an integer, or 1 to 200 characters')
    return name
