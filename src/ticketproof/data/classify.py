"""Labelling a file of new tickets: streamed, and resumable after a kill."""

import hashlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import IO, cast

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ticketproof.api import Classifier
from ticketproof.data.columns import Column, Row, ticket_text
from ticketproof.data.journal import Journal, Line
from ticketproof.data.output import OUTPUTS, Output
from ticketproof.data.readers import STANDARD_INPUT, Export, open_bytes
from ticketproof.errors import TicketproofError
from ticketproof.files import digest, naming
from ticketproof.metrics.statistics import Rate
from ticketproof.modes import ModeInput
from ticketproof.settings import Settings
from ticketproof.suite import Suite
from ticketproof.text import percent, printable

_LOG_EVERY = 10.0  # seconds
_DRIFT = 0.1  # of tickets like dev's own, about half this share are taken for unfamiliar


@dataclass
class Tally:
    rows: int = 0
    to_review: int = 0
    unfamiliar: int = 0
    errors: int = 0
    empty: int = 0  # the errors that are only a row with no text
    first_error: str | None = None

    @property
    def failed(self) -> bool:
        return self.errors > self.empty or 0 < self.empty == self.rows


@dataclass(frozen=True)
class Job:
    suite: Suite
    export: Export
    output: Path
    text: Sequence[str] = ()  # by default the suite's text columns, or else "text"
    mode: ModeInput | None = None
    settings: Settings | None = None


def classify_file(job: Job) -> Tally:
    journal = Journal(job.output)
    _check_output(job, journal)
    names = list(job.text or job.suite.options.text_columns or ["text"])
    with open_bytes(job.export.path) as stream:
        table = job.export.table(stream, names)
        columns = [table.column(name) for name in names]
        total = sum(1 for _ in table.rows())  # a broken row stops the job now, not hours from now
        output = OUTPUTS[job.output.suffix.lower()](table, job.suite.contract.fields)
        tell(f"Read {table.source} ({table.form}): {total:,} rows")
        if output.renamed:
            tell(f"Added under other names, since theirs are taken: {', '.join(output.renamed)}")
        started = journal.progress.exists()
        with Classifier(job.suite, job.mode, job.settings) as classifier, journal.opened():
            for note in classifier.notes:
                tell(note)
            key = [_sha256(stream), table.form, names, classifier.fingerprint()]
            if known := journal.take_up(digest(key)):
                tell(f"Resuming, with {known:,} of {total:,} rows done")
            elif started:
                tell(f"Starting again: {journal.progress} holds nothing of this input and model")
            tally, rows = Tally(), table.rows()
            with (
                naming(written := journal.partial),
                written.open("wb") as file,
                meter(known, total) as show,
            ):
                file.write(_encode(output.header()))
                while batch := dict(enumerate(islice(rows, classifier.batch_size), tally.rows)):
                    file.writelines(_label(batch, columns, classifier, output, journal, tally))
                    file.flush()
                    show(max(known, tally.rows))
                os.fsync(file.fileno())
            if tally.failed and journal.spares_output():
                tell(f"Left {job.output} as it was, since this run failed")
            else:
                written = job.output
                if aside := journal.finish(whole=tally.errors == tally.empty):
                    tell(f"Moved the earlier {job.output} to {aside}")
    tell(
        f"Wrote {written} in mode {classifier.mode}: {tally.rows:,} rows, "
        f"{tally.to_review:,} to review, {tally.errors:,} with an error"
    )
    if tally.rows and (share := Rate(tally.unfamiliar, tally.rows)).interval[0] > _DRIFT:
        tell(
            f"The traffic has drifted from dev: {percent(share.value)} of these tickets are unlike "
            "any there. Review some, and give them to `ticketproof add`"
        )
    if tally.first_error:
        tell(f"The first error: {table.source}:{tally.first_error}")
    if tally.errors > tally.empty:
        tell("The same command asks again for the rows with an error, and for no others")
    return tally


def _check_output(job: Job, journal: Journal) -> None:
    if job.output.suffix.lower() not in OUTPUTS or job.output.is_dir():
        raise TicketproofError(f"{job.output}: the output must be a .csv or .jsonl file")
    written = [job.output, journal.partial, journal.progress, journal.lock, journal.previous]
    kept = [job.suite.folder / name for name in ("dev.jsonl", "test.jsonl", "calibration.jsonl")]
    inputs = [path.stat() for path in [*kept, job.export.path] if path.exists()]
    if job.export.path == STANDARD_INPUT:
        with suppress(OSError):  # a stream that stands in for it has no descriptor
            inputs.append(os.fstat(sys.stdin.fileno()))
    for path in filter(Path.exists, written):
        if any(os.path.samestat(path.stat(), each) for each in inputs):
            raise TicketproofError(
                f"{path}: is the input or part of the suite; name another output"
            )


def _label(
    batch: dict[int, Row],
    columns: list[Column],
    classifier: Classifier,
    output: Output,
    journal: Journal,
    tally: Tally,
) -> list[bytes]:
    """The output's lines for these rows, which are numbered. Errors are not kept for a repeat."""
    lines, answered = journal.recall(min(batch), max(batch)), {}
    texts = {
        place: ticket_text(cell for column in columns for cell in column.cells(row))
        for place, row in batch.items()
        if place not in lines
    }
    for place, prediction in zip(texts, classifier.stream(texts.values()), strict=True):
        row = batch[place]
        content = _encode(output.line(row.cells, prediction))
        lines[place] = Line(content, prediction.needs_review, prediction.unfamiliar)
        if not prediction.error:
            answered[place] = lines[place]
            continue
        if not tally.first_error or (texts[place] and tally.errors == tally.empty):
            tally.first_error = f"{row.line}: {prediction.error}"
        tally.errors += 1
        tally.empty += not texts[place]
    journal.keep(answered)
    tally.rows += len(batch)
    tally.to_review += sum(line.to_review for line in lines.values())
    tally.unfamiliar += sum(line.unfamiliar for line in lines.values())
    return [lines[place].content for place in batch]


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # JSON input may hold a lone surrogate


def _sha256(stream: IO[bytes]) -> str:
    stream.seek(0)
    return hashlib.file_digest(cast(BufferedReader, stream), "sha256").hexdigest()


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


@contextmanager
def meter(done: int, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of rows done."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console, logged = Console(stderr=True), time.monotonic()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Classifying", total=total, completed=done)

        def show(rows: int) -> None:
            nonlocal logged
            bar.update(task, completed=rows)
            if bar.disable and time.monotonic() - logged >= _LOG_EVERY:
                tell(f"{rows:,} of {total:,} rows")
                logged = time.monotonic()

        yield show
