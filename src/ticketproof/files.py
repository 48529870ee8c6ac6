"""Where our files live, and how they are read, written and fingerprinted."""

import hashlib
import io
import json
import os
import platform
import re
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from ticketproof import strict
from ticketproof.errors import TicketproofError

Decode = Callable[[str], Any]

PACKAGE = Path(__file__).parent
MAX_FILE_BYTES = 1 << 30
_LIBRARIES = ["ticketproof", "torch", "transformers", "tokenizers", "jinja2", "llguidance"]
_LIBRARIES += ["jsonschema-rs", "numpy", "scipy", "scikit-learn", "text2num", "dateparser"]
_LIBRARIES += ["resiliparse"]

_SLIPS = {
    r"```": "remove the Markdown code fence",
    r"//|/\*|#": "JSON has no comments",
    r"[“”‘’']": 'JSON needs straight double quotes, "',
    r"\xa0": "replace the no-break space with an ordinary one",
    r"[]}]|,\s*([]}]|$)": "look for a comma too many",
}


def bundled(name: str) -> Path:
    """A path of the repository that wheels carry too, such as `fixtures`."""
    in_wheel = PACKAGE / "bundled" / name
    return in_wheel if in_wheel.exists() else PACKAGE.parents[1] / name


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("TICKETPROOF_CACHE") or user_cache_path("ticketproof"))


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
def naming(path: Path) -> Iterator[None]:
    """A failed write, as on a full disk, does not say which file it was."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write; it takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with naming(path):
            yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, timeout: float = -1) -> Iterator[None]:
    """Hold a lock file, which is gone afterwards, or raise `TimeoutError`."""
    from filelock import FileLock

    with FileLock(path, timeout):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows deletes it only on release
                path.unlink()


def write_text(path: Path, text: str) -> None:
    """Write atomically. A lone surrogate becomes its escape, which JSON reads back."""
    with replacing(path) as draft:
        draft.write_bytes(text.encode(errors="backslashreplace"))


def remember(path: Path, value: object) -> None:
    """Cache JSON data with its checksum. A full or read-only cache only costs time."""
    with suppress(OSError):
        write_text(path, json.dumps([digest(value), value]))


def recall(path: Path) -> Any:
    """What `remember` kept, or None if it is missing or damaged."""
    with suppress(OSError, ValueError, TypeError, RecursionError):
        checksum, value = json.loads(path.read_bytes())
        return value if checksum == digest(value) else None
    return None


@cache
def library_versions() -> dict[str, str]:
    """Of all that can change an answer: recorded in reports, and part of every cache key."""
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


def digest(value: object) -> str:
    """A short fingerprint of JSON-like data. Key order counts, as it does in a contract."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def decode_at(text: str, path: Path | str, line: int = 1, decode: Decode = strict.decode) -> Any:
    try:
        return decode(text)
    except JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg} (column {error.colno})"
        rest = text[error.pos :]
        cause += next((f"; {fix}" for slip, fix in _SLIPS.items() if re.match(slip, rest)), "")
        raise TicketproofError(f"{path}:{line + error.lineno - 1}: {cause}") from None
    except ValueError as error:
        raise TicketproofError(f"{path}:{line}: {error}") from None


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    return decode_lines(read_lines(path), path)


def decode_lines(
    lines: Iterable[str], path: Path | str, decode: Decode = strict.decode
) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, raw in enumerate(lines, 1):
        # Files that were joined end to end have a byte-order mark at each joint.
        if line := raw.removeprefix("\ufeff").rstrip():
            value = None if line == "{" or line[0] == "[" else decode_at(line, path, number, decode)
            if not isinstance(value, dict):
                raise TicketproofError(
                    f"{path}:{number}: each line must be one whole JSON object, in no array"
                )
            yield number, value
