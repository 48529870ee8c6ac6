"""Labelling a file of new tickets: streamed, and resumable after a kill."""

import filecmp
import hashlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from io import BufferedReader
from itertools import islice, tee
from pathlib import Path
from typing import IO, BinaryIO, cast

from filelock import FileLock, Timeout
from rich.console import Console
from rich.progress import MofNCompleteColumn
from rich.progress import Progress as Bar

from ticketproof.api import Classifier
from ticketproof.data.output import OUTPUTS, Output
from ticketproof.data.readers import STANDARD_INPUT, Export, open_bytes
from ticketproof.data.table import Column, Row, ticket_text
from ticketproof.errors import TicketproofError
from ticketproof.files import digest, write_text
from ticketproof.settings import Settings
from ticketproof.suite import Suite
from ticketproof.text import printable

FORMAT = 1
_SAVE_EVERY = 0.5  # seconds

_LOG_EVERY = 10.0  # seconds


@dataclass
class Progress:
    job: str  # a fingerprint of the input and of all that decides its labels
    size: int = 0
    rows: int = 0
    to_review: int = 0
    errors: int = 0
    first_error: str | None = None
    format: int = FORMAT


class Journal:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.partial, self.note, self.lock, self.previous = (
            output.with_name(f"{output.name}.{suffix}")
            for suffix in ("partial", "progress", "lock", "previous")
        )
        self._saved = 0.0

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.output.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(self.lock).acquire(timeout=0)
        except Timeout:
            raise TicketproofError(f"{self.output}: another run is writing it") from None
        try:
            with held:
                yield
        finally:
            self.lock.unlink(missing_ok=True)

    def recall(self, job: str) -> Progress:
        """How far this very job came before; nowhere, if the files are of another."""
        try:
            saved = json.loads(self.note.read_bytes())
            if saved["format"] > FORMAT:
                raise TicketproofError(
                    f"{self.note}: from a newer ticketproof; upgrade or delete it"
                )
            progress = Progress(**saved)
            if progress.job == job and progress.size <= self.partial.stat().st_size:
                return progress
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            pass
        return Progress(job)

    @contextmanager
    def appending(self, progress: Progress) -> Iterator[BinaryIO]:
        with self.partial.open("ab") as file:
            write_text(self.note, json.dumps(asdict(progress)))  # first, to disown an older job
            file.truncate(progress.size)
            file.seek(progress.size)
            yield file

    def save(self, file: BinaryIO, progress: Progress) -> None:
        """Call between batches. What was written after the last call is done again."""
        if time.monotonic() - self._saved >= _SAVE_EVERY:
            file.flush()
            os.fsync(file.fileno())
            progress.size = file.tell()
            write_text(self.note, json.dumps(asdict(progress)))
            self._saved = time.monotonic()

    def finish(self) -> bool:
        """Put the output in place. True if an older one, which may hold edits, was set aside."""
        older = self.output.exists() and not filecmp.cmp(self.output, self.partial, shallow=False)
        if older:
            self.output.replace(self.previous)
        self.partial.replace(self.output)
        self.note.unlink()
        return older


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
                for line in _label(rows, columns, classifier, output, progress):
                    file.write(line)
                    if progress.rows % classifier.batch_size == 0 or progress.rows == total:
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
    rows: Iterable[Row],
    columns: list[Column],
    classifier: Classifier,
    output: Output,
    progress: Progress,
) -> Iterator[bytes]:
    rows, ahead = tee(rows)
    texts = (ticket_text(cell for column in columns for cell in column.cells(row)) for row in ahead)
    for row, prediction in zip(rows, classifier.stream(texts), strict=True):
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


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


@contextmanager
def meter(done: int, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of rows done."""
    columns = (*Bar.get_default_columns(), MofNCompleteColumn())
    console, logged = Console(stderr=True), time.monotonic()
    with Bar(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Classifying", total=total, completed=done)

        def show(rows: int) -> None:
            nonlocal logged
            bar.update(task, completed=rows)
            if bar.disable and time.monotonic() - logged >= _LOG_EVERY:
                tell(f"{rows:,} of {total:,} rows")
                logged = time.monotonic()

        yield show
