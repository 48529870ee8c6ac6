"""One file of tickets through a classifier."""

import hashlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from io import BufferedReader
from itertools import islice
from pathlib import Path
from typing import IO, cast

from ticketproof.api import Classifier
from ticketproof.classifying.journal import Journal, Progress
from ticketproof.classifying.meter import meter, tell
from ticketproof.classifying.output import OUTPUTS, Output
from ticketproof.errors import TicketproofError
from ticketproof.exports.cells import Row, ticket_text
from ticketproof.exports.formats import Export
from ticketproof.exports.source import STANDARD_INPUT, open_bytes
from ticketproof.exports.table import Column
from ticketproof.files import digest
from ticketproof.settings import Settings
from ticketproof.suite import Suite


@dataclass(frozen=True)
class Job:
    suite: Suite
    export: Export
    output: Path
    text: Sequence[str] = ()  # by default the suite's text columns, or else "text"
    mode: str | None = None
    settings: Settings | None = None


def classify_file(job: Job) -> Progress:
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
        with journal.locked(), Classifier(job.suite, job.mode, job.settings) as classifier:
            for note in classifier.notes:
                tell(note)
            key = digest([_sha256(stream), table.form, names, classifier.fingerprint()])
            progress = _resume(journal, key)
            rows = islice(table.rows(), progress.rows, None)
            with journal.appending(progress) as file, meter(progress.rows, total) as show:
                file.write(b"" if progress.size else _encode(output.header()))
                while batch := list(islice(rows, classifier.batch_size)):
                    file.writelines(_label(batch, columns, classifier, output, progress))
                    journal.save(file, progress)
                    show(progress.rows)
            if journal.finish():
                tell(f"Moved the earlier {job.output} to {journal.previous}")
    tell(
        f"Wrote {job.output} in mode {classifier.mode}: {progress.rows:,} rows, "
        f"{progress.to_review:,} to review, {progress.errors:,} with an error"
    )
    if progress.first_error:
        tell(f"The first error: {table.source}:{progress.first_error}")
    return progress


def _check_output(job: Job, journal: Journal) -> None:
    if job.output.suffix.lower() not in OUTPUTS or job.output.is_dir():
        raise TicketproofError(f"{job.output}: the output must be a .csv or .jsonl file")
    written = [job.output, journal.partial, journal.note, journal.lock, journal.previous]
    kept = [job.suite.folder / name for name in ("dev.jsonl", "test.jsonl")]
    inputs = [path.stat() for path in [*kept, job.export.path] if path.exists()]
    if job.export.path == STANDARD_INPUT:
        with suppress(OSError):  # a stream that stands in for it has no descriptor
            inputs.append(os.fstat(sys.stdin.fileno()))
    for path in filter(Path.exists, written):
        if any(os.path.samestat(path.stat(), each) for each in inputs):
            raise TicketproofError(
                f"{path}: is the input or part of the suite; name another output"
            )


def _resume(journal: Journal, key: str) -> Progress:
    progress = journal.recall(key)
    if progress.rows:
        tell(f"Resuming after row {progress.rows:,}")
    elif journal.partial.exists():
        tell(f"Starting again: {journal.partial} holds nothing of this input and model")
    return progress


def _label(
    rows: list[Row],
    columns: list[Column],
    classifier: Classifier,
    output: Output,
    progress: Progress,
) -> Iterator[bytes]:
    texts = [ticket_text(cell for column in columns for cell in column.cells(row)) for row in rows]
    for row, prediction in zip(rows, classifier.classify_many(texts), strict=True):
        progress.rows += 1
        progress.to_review += prediction.needs_review
        if prediction.error:
            progress.errors += 1
            progress.first_error = progress.first_error or f"{row.line}: {prediction.error}"
        yield _encode(output.line(row.cells, prediction))


def _encode(text: str) -> bytes:
    return text.encode(errors="backslashreplace")  # JSON input may hold a lone surrogate


def _sha256(stream: IO[bytes]) -> str:
    stream.seek(0)
    return hashlib.file_digest(cast(BufferedReader, stream), "sha256").hexdigest()
