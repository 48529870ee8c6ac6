"""`suite.toml`."""

import tomllib
from collections.abc import Collection
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.files import read_text
from ticketproof.suite.gates import Gate, parse_gates


@dataclass(frozen=True)
class Options:
    token_limit: int | None = None
    precision: float = 0.95  # wanted among the tickets that `fitted` accepts
    text_columns: tuple[str, ...] = ()  # where `classify` finds the text
    gates: tuple[Gate, ...] = ()


def read_options(path: Path, field_names: Collection[str]) -> Options:
    if not path.exists():
        return Options()
    try:
        return _options(tomllib.loads(read_text(path)), field_names)
    except ValueError as error:
        raise TicketproofError(f"{path}: {error}") from None


def _options(table: dict[str, Any], field_names: Collection[str]) -> Options:
    known = [option.name for option in fields(Options)]
    if unknown := table.keys() - known:
        raise ValueError(f"unknown setting {min(unknown)!r}; the settings are {', '.join(known)}")
    columns = table.pop("text_columns", [])
    if not isinstance(columns, list) or not all(isinstance(name, str) for name in columns):
        raise ValueError("text_columns must be a list of column names")
    gates = parse_gates(table.pop("gates", {}), field_names)
    options = Options(**table, text_columns=tuple(columns), gates=gates)
    limit = options.token_limit
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ValueError("token_limit must be a positive integer")
    if type(options.precision) is not float or not 0 < options.precision < 1:
        raise ValueError("precision must be between 0 and 1, such as 0.95")
    return options
