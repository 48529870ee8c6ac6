"""Reading JSON and JSON Lines that users wrote, with errors that name the line."""

from collections.abc import Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from ticketproof import strict
from ticketproof.errors import TicketproofError
from ticketproof.files import read_text


def decode_at(text: str, path: Path, line: int = 1) -> Any:
    try:
        return strict.decode(text)
    except JSONDecodeError as error:
        cause = f"not valid JSON: {error.msg} (column {error.colno})"
        raise TicketproofError(f"{path}:{line + error.lineno - 1}: {cause}") from None
    except ValueError as error:
        raise TicketproofError(f"{path}:{line}: {error}") from None


def read_objects(path: Path) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each object of a JSON Lines file, with its line number."""
    # Not `splitlines`: JSON strings may hold U+2028 and its like unescaped.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            value = decode_at(line, path, number)
            if not isinstance(value, dict):
                raise TicketproofError(f"{path}:{number}: each line must be one JSON object")
            yield number, value
