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
_UNICODE = ["utf_8", "utf_32", "utf_16"]
# Only the first is ever read unasked. The others are there to show that a file is not in it.
_CODE_PAGES = ["cp1252", "cp1250", "cp1251", "cp1254"]
_MAX_CHAOS = 0.5  # Western text stays under 0.2; another script read as Western is over 1
_ADVICE = (
    "save it as UTF-8, or name its encoding with --encoding, such as cp1252 (Western), "
    "cp1250 (Central European), cp1251 (Cyrillic) or cp1254 (Turkish)"
)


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
        doubtful = not encoding and self.encoding in _CODE_PAGES
        self.form = self.encoding + " by a guess that --encoding overrides" * doubtful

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
            sample,
            cp_isolation=_UNICODE + _CODE_PAGES,
            threshold=math.inf,
            preemptive_behaviour=False,
        )
        readings = {name: match for match in matches for name in match.could_be_from_charset}
        for name in _UNICODE:  # whatever its score, which prefers "Â£5" to "£5"
            if name in readings:
                return "utf-8-sig" if name == "utf_8" and readings[name].bom else name
        western = readings.get("cp1252")
        if not western or western.chaos > _MAX_CHAOS or any(other < western for other in matches):
            raise TicketproofError(f"{self.name}: seems neither Unicode nor Western; {_ADVICE}")
        return "cp1252"
