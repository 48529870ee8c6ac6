"""Dev's embeddings, kept for each ticket, so that a refit reads only the new ones."""

import hashlib
import logging
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import numpy as np
import torch

from ticketproof.files import cache_folder
from ticketproof.modes.fitted.encoders import Encoded, Encoder

_AT_ONCE = 1024
_REPORT_EVERY = 5.0  # seconds
_LOG = logging.getLogger("ticketproof")


class Memory:
    """An encoder that is loaded when first needed, and reads no text twice.

    The states of single words are hundreds of times as large, and are kept in memory alone.
    """

    def __init__(self, load: Callable[[], Encoder], key: str, reuse: bool) -> None:
        self._load, self._reuse = load, reuse
        self._path = cache_folder() / "fitted" / f"embeddings-{key}.sqlite"
        self._known: dict[bool, dict[str, Encoded]] = {True: {}, False: {}}

    def encode(self, texts: Sequence[str], with_words: bool) -> list[Encoded]:
        known = self._known[with_words]
        if self._reuse and not with_words:
            known |= self._recall([text for text in texts if text not in known])
        new = sorted((text for text in dict.fromkeys(texts) if text not in known), key=len)
        reported = time.monotonic()
        for start in range(0, len(new), size := min(_AT_ONCE, max(64, len(new) // 20))):
            part = self._load().encode(new[start : start + size], with_words)
            known |= {each.text: each for each in part}
            if not with_words:
                self._keep(part)
            if time.monotonic() - reported >= _REPORT_EVERY:
                _LOG.info(
                    "Fitting: read %s of %s tickets", f"{start + len(part):,}", f"{len(new):,}"
                )
                reported = time.monotonic()
        return [known[text] for text in texts]

    def _recall(self, texts: Sequence[str]) -> dict[str, Encoded]:
        found = {}
        with suppress(sqlite3.Error, OSError), _table(self._path) as table:
            for text in texts:
                for check, data in table.execute(_SELECT, [_hash(text.encode())]):
                    if check == _hash(data):  # or it is damaged, and is computed again
                        views = torch.from_numpy(
                            np.frombuffer(data, np.float32).reshape(2, -1).copy()
                        )
                        found[text] = Encoded(text, views, [], torch.empty(0))
        return found

    def _keep(self, rows: Sequence[Encoded]) -> None:
        pairs = ((row.text.encode(), row.views.numpy().tobytes()) for row in rows)
        with suppress(sqlite3.Error, OSError), _table(self._path) as table:  # it only costs time
            table.executemany(_REPLACE, ((_hash(text), _hash(data), data) for text, data in pairs))


_SELECT = "SELECT checksum, data FROM views WHERE text = ?"
_REPLACE = "REPLACE INTO views VALUES (?, ?, ?)"


@contextmanager
def _table(path: Path) -> Iterator[sqlite3.Connection]:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE IF NOT EXISTS views (text PRIMARY KEY, checksum, data)")
        yield database


def _hash(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
