"""The rows of an output that are done, kept beside it until all of them are."""

import filecmp
import sqlite3
import zlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from itertools import chain, count, filterfalse
from pathlib import Path
from typing import NamedTuple

from filelock import Timeout

from ticketproof.errors import TicketproofError
from ticketproof.files import locked, sha256

_TABLES = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS facts (name TEXT PRIMARY KEY, value TEXT);
    CREATE TABLE IF NOT EXISTS rows (
        place INTEGER PRIMARY KEY, content, to_review, unfamiliar, crc
    );
"""


class Line(NamedTuple):
    content: bytes  # as it stands in the output
    to_review: bool
    unfamiliar: bool


class Journal:
    def __init__(self, output: Path) -> None:
        self.output = output
        self.partial, self.progress, self.lock, self.previous = (
            output.with_name(f"{output.name}.{suffix}")
            for suffix in ("partial", "progress", "lock", "previous")
        )
        self._finished = False

    @contextmanager
    def opened(self) -> Iterator[None]:
        try:
            with ExitStack() as stack:
                stack.enter_context(locked(self.lock, timeout=0))
                stack.callback(self._discard_if_finished)
                self._database = stack.enter_context(closing(sqlite3.connect(self.progress)))
                self._database.executescript(_TABLES)
                yield
        except Timeout:
            raise TicketproofError(f"{self.output}: another run is writing it") from None
        except sqlite3.Error as error:
            raise TicketproofError(f"{self.progress}: {error}; delete it to start again") from None

    def take_up(self, job: str) -> int:
        """How many rows this very job has done before. Those of another are dropped."""
        if self._fact("job") != job:
            self._database.execute("DELETE FROM rows")
            self._note("job", job)
        return int(self._database.execute("SELECT count(*) FROM rows").fetchone()[0])

    def recall(self, first: int, last: int) -> dict[int, Line]:
        rows = self._database.execute(
            "SELECT * FROM rows WHERE place BETWEEN ? AND ?", (first, last)
        )
        return {place: Line(*line) for place, *line, crc in rows if crc == _crc(place, *line)}

    def keep(self, lines: Mapping[int, Line]) -> None:
        with self._database:
            rows = ((place, *line, _crc(place, *line)) for place, line in lines.items())
            self._database.executemany("REPLACE INTO rows VALUES (?, ?, ?, ?, ?)", rows)

    def spares_output(self) -> bool:
        """Whether there is one that a failed run must not replace: any but a failed run's own."""
        return self.output.exists() and sha256(self.output) != self._fact("written")

    def finish(self, whole: bool) -> Path | None:
        """Put the output in place, and say where an older one went, which may hold edits."""
        aside = None
        if self.spares_output() and not filecmp.cmp(self.output, self.partial, shallow=False):
            numbered = (Path(f"{self.previous}.{number}") for number in count(2))
            aside = self.output.replace(
                next(filterfalse(Path.exists, chain([self.previous], numbered)))
            )
        self.partial.replace(self.output)
        if not whole:
            self._note("written", sha256(self.output))
        self._finished = whole
        return aside

    def _discard_if_finished(self) -> None:
        if self._finished:
            self.progress.unlink()

    def _fact(self, name: str) -> str | None:
        return dict(self._database.execute("SELECT * FROM facts")).get(name)

    def _note(self, name: str, value: str) -> None:
        with self._database:
            self._database.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))


def _crc(place: int, content: object, *flags: object) -> int:
    return zlib.crc32(repr((place, content, *map(bool, flags))).encode())
