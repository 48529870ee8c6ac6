"""Reading JSON and JSON Lines that users wrote, with errors that name the line."""

import re
from collections.abc import Iterable, Iterator
from json import JSONDecodeError
from pathlib import Path
from typing import Any

from ticketproof import strict
from ticketproof.errors import TicketproofError
from ticketproof.files import read_lines

_SLIPS = {
    r"```": "remove the Markdown code fence",
    r"//|/\*|#": "JSON has no comments",
    r"[“”‘’']": 'JSON needs straight double quotes, "',
    r"\xa0": "replace the no-break space with an ordinary one",
    r"[]}]|,\s*([]}]|$)": "look for a comma too many",
}


def decode_at(text: str, path: Path | str, line: int = 1) -> Any:
    try:
        return strict.decode(text)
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


def decode_lines(lines: Iterable[str], path: Path | str) -> Iterator[tuple[int, dict[str, Any]]]:
    for number, raw in enumerate(lines, 1):
        # Files that were joined end to end have a byte-order mark at each joint.
        if line := raw.removeprefix("\ufeff").rstrip():
            value = None if line == "{" or line[0] == "[" else decode_at(line, path, number)
            if not isinstance(value, dict):
                raise TicketproofError(
                    f"{path}:{number}: each line must be one whole JSON object, in no array"
                )
            yield number, value
