"""Labelled tickets, as `test.jsonl` and `dev.jsonl` hold them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from unicodedata import normalize

from ticketproof.errors import TicketproofError
from ticketproof.files import read_objects
from ticketproof.markup import without_markup
from ticketproof.strict import compact
from ticketproof.suite.contract import Contract

MAX_TEXT_CHARACTERS = 10_000_000
MAX_ID_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Ticket:
    id: str
    text: str
    expected: Mapping[str, Any]
    columns: Mapping[str, Any] = field(default_factory=dict)  # `family` and others to slice by


def copy_key(text: str) -> str:
    """The same for copies of a text in another letter case, spacing or markup."""
    return "".join(normalize("NFKC", without_markup(text.strip())).casefold().split())


def read_tickets(path: Path, contract: Contract) -> tuple[Ticket, ...]:
    tickets = []
    lines: dict[str, int] = {}
    fitting: set[str] = set()  # labels repeat, and validating is the slow part
    listed = _listed_spellings(contract)
    for line, row in read_objects(path):
        try:
            ticket = _ticket(row, listed)
            if (label := compact(ticket.expected)) not in fitting:
                if problem := contract.label_problem(ticket.expected):
                    raise ValueError(f'"expected" does not fit the contract: {problem}')
                fitting.add(label)
            if lines.setdefault(ticket.id, line) != line:
                raise ValueError(f"the id {compact(ticket.id)} is also on line {lines[ticket.id]}")
        except ValueError as error:
            raise TicketproofError(f"{path}:{line}: {error}") from None
        tickets.append(ticket)
    return tuple(tickets)


def _listed_spellings(contract: Contract) -> dict[str, dict[str, str]]:
    """An accent may be saved apart from its letter. By field, how the contract saves each word."""
    found: dict[str, dict[str, str]] = {}
    for name in (name for name, each in contract.fields.items() if "string" in each.types):
        words = [value for value in contract.values(name) or () if isinstance(value, str)]
        found[name] = {normalize("NFC", w): w for w in words} | {w: w for w in words}
    return found


def _ticket(row: dict[str, Any], listed: dict[str, dict[str, str]]) -> Ticket:
    for key in ("id", "text", "expected"):
        if key not in row:
            raise ValueError(f'"{key}" is missing; the line has {compact(list(row))[:200]}')
    name, text, expected = row.pop("id"), row.pop("text"), row.pop("expected")
    if type(name) not in (str, int) or not 0 < len(str(name).strip()) <= MAX_ID_CHARACTERS:
        raise ValueError(f'"id" must be an integer, or 1 to {MAX_ID_CHARACTERS} characters')
    if not isinstance(text, str):
        raise ValueError('"text" must be a string')
    if len(text) > MAX_TEXT_CHARACTERS:
        raise ValueError(f'"text" is longer than the limit of {MAX_TEXT_CHARACTERS:,} characters')
    for key, value in expected.items() if isinstance(expected, dict) else ():
        if isinstance(value, str):
            words, composed = listed.get(key, {}), normalize("NFC", value)
            expected[key] = words.get(value) or words.get(composed, composed)
    return Ticket(str(name).strip(), normalize("NFC", text), expected, row)
