"""An export's bytes, readable as often as needed, and its text."""

import codecs
import io
import math
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from charset_normalizer import from_bytes

from ticketproof.errors import TicketproofError

STANDARD_INPUT = Path("-")
_SAMPLE_BYTES = 4 << 20
# Other code pages cannot be told apart on a few accents, so they must be named.
_GUESSED = ["utf_8", "utf_32", "utf_16", "cp1252"]
_MAX_CHAOS = 0.5  # Western text stays under 0.2; another script read as Western is over 1
_ADVICE = "save it as UTF-8, or name its encoding, as in --encoding cp1251"


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """A pipe is first copied to a nameless file, which keeps memory flat."""
    with ExitStack() as stack:
        try:
            stream: IO[bytes] = (
                sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
            )
        except OSError as error:
            raise TicketproofError(f"{path}: {error.strerror}") from None
        if path == STANDARD_INPUT or not stream.seekable():
            piped, stream = stream, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(piped, stream)
            stream.seek(0)
        yield stream


class TextSource:
    def __init__(self, name: str, stream: IO[bytes], encoding: str | None) -> None:
        self.name = name
        self.size = stream.seek(0, io.SEEK_END)
        self._stream = stream
        try:
            self.encoding = codecs.lookup(encoding or self._guess()).name
            "".encode(self.encoding)
        except LookupError:
            raise TicketproofError(f"unknown encoding {encoding!r}") from None

    def lines(self) -> Iterator[str]:
        """Every line from the top, with its line end. One reading at a time."""
        self._stream.seek(0)
        text = io.TextIOWrapper(self._stream, self.encoding, newline="")
        count = 0
        try:
            for count, line in enumerate(text, 1):
                yield line.removeprefix("\ufeff") if count == 1 else line
        except UnicodeError as error:
            before = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            place = f"{self.name}:{count + before.count(10) + 1}"
            raise TicketproofError(f"{place}: not {self.encoding}; {_ADVICE}") from None
        finally:
            if not self._stream.closed:
                text.detach()  # or it would close the stream

    def _guess(self) -> str:
        self._stream.seek(0)
        sample = b"".join(self._stream.readlines(_SAMPLE_BYTES))
        if sample.startswith(codecs.BOM_UTF16_LE):
            sample += self._stream.read(len(sample) % 2)  # the other half of the line end
        # Not preemptive: a "charset=" inside a pasted e-mail says nothing about this file.
        matches = from_bytes(
            sample, cp_isolation=_GUESSED, threshold=math.inf, preemptive_behaviour=False
        )
        # By our order, not its score, which prefers "Â£5" to "£5".
        match = min(matches, key=lambda match: _GUESSED.index(match.encoding), default=None)
        if match is None or (match.encoding == "cp1252" and match.chaos > _MAX_CHAOS):
            raise TicketproofError(f"{self.name}: not text in a known encoding; {_ADVICE}")
        return "utf-8-sig" if match.bom and match.encoding == "utf_8" else match.encoding
