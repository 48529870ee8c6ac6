"""An output that survives a kill: a partial file, and a note of how much of it is whole."""

import filecmp
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock, Timeout

from ticketproof.errors import TicketproofError
from ticketproof.files import write_text

FORMAT = 1
_SAVE_EVERY = 0.5  # seconds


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
