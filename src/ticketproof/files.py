"""Where our files live, and how they are read, written and fingerprinted."""

import hashlib
import io
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ticketproof.errors import TicketproofError

PACKAGE = Path(__file__).parent
MAX_FILE_BYTES = 1 << 30


def bundled(name: str) -> Path:
    """A path of the repository that wheels carry too, such as `fixtures`."""
    in_wheel = PACKAGE / "bundled" / name
    return in_wheel if in_wheel.exists() else PACKAGE.parents[1] / name


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TICKETPROOF_CACHE") or user_cache_path("ticketproof"))


def read_lines(path: Path) -> Iterator[str]:
    """The lines of a Unicode file, with `\\n` line ends and no byte-order mark."""
    done = 0
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise TicketproofError(f"{path}: larger than the limit of 1 GiB")
        with path.open("rb") as file, io.TextIOWrapper(file, _encoding(file)) as lines:
            for line in lines:
                done += 1
                yield line
    except OSError as error:
        raise TicketproofError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        number = done + error.object.count(b"\n", 0, error.start) + 1
        raise TicketproofError(f"{path}:{number}: not UTF-8; save the file as UTF-8") from None


def read_text(path: Path) -> str:
    return "".join(read_lines(path))


def _encoding(file: io.BufferedReader) -> str:
    return json.detect_encoding(file.peek(4))


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write atomically. A lone surrogate becomes its escape, which JSON reads back."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))


def digest(value: object) -> str:
    """A short fingerprint of JSON-like data. Key order counts, as it does in a contract."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
