"""From the rows of an export to a contract and labelled tickets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

from ticketproof.data.labels import AmbiguousNumber, Labels, infer_labels, match_labels
from ticketproof.data.table import Column, Row, Table, as_text, fold, positions, ticket_text, tidy
from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.suite import Contract, Ticket
from ticketproof.suite.tickets import MAX_ID_CHARACTERS, MAX_TEXT_CHARACTERS

_SHEET_ERRORS = {"#DIV/0!", "#N/A", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#SPILL!", "#VALUE!"}

UNLABELLED = "no label; --keep-unlabelled reads that as null"


@dataclass(frozen=True)
class Recipe:
    """How rows become tickets."""

    text: Sequence[str]
    labels: Sequence[str]
    id: str | None = None
    contract: Contract | None = None  # None: infer one
    decimal: str | None = None
    keep_unlabelled: bool = False

    @property
    def columns(self) -> list[str]:
        return [*self.text, *self.labels, *filter(None, [self.id])]


class Entry(NamedTuple):
    line: int
    id: str
    text: str
    spellings: tuple[str, ...]  # one for each label column


def read_entries(table: Table, recipe: Recipe) -> tuple[list[Entry], dict[str, list[int]]]:
    """The rows that can become tickets, and the lines of the others by reason."""
    texts = [table.column(name) for name in recipe.text]
    labels = {name: table.column(name) for name in recipe.labels}
    ids = table.column(recipe.id) if recipe.id else None
    _refuse_leaks(recipe, texts, labels)
    entries: dict[str, Entry] = {}
    left_out = defaultdict(list)
    for number, row in enumerate(table.rows(), 1):
        try:
            text = ticket_text(cell for column in texts for cell in column.cells(row))
            if not 0 < len(text) <= MAX_TEXT_CHARACTERS:
                raise ValueError(f"over {MAX_TEXT_CHARACTERS:,} characters" if text else "no text")
            name = _only("the id", ids, row) if ids else f"row-{number:04}"
            if not 0 < len(name) <= MAX_ID_CHARACTERS:
                raise ValueError(
                    f"an id of over {MAX_ID_CHARACTERS} characters" if name else "no id"
                )
            if name in entries:
                raise ValueError("the id of an earlier row")
            spellings = tuple(_label(*label, row, recipe) for label in labels.items())
            entries[name] = Entry(row.line, name, text, spellings)
        except ValueError as reason:
            left_out[str(reason)].append(row.line)
    return list(entries.values()), left_out


def _refuse_leaks(recipe: Recipe, texts: list[Column], labels: dict[str, Column]) -> None:
    used = list(texts)
    for name in recipe.labels:
        if labels[name] in used:
            role = "--text, which would show the answer" if labels[name] in texts else "--label"
            raise TicketproofError(f"the label column {compact(name)} is already given as {role}")
        used.append(labels[name])


def _label(name: str, column: Column, row: Row, recipe: Recipe) -> str:
    if not recipe.contract and any(isinstance(cell, dict | list) for cell in column.cells(row)):
        raise ValueError(f"{name} holds a list or an object, which needs --schema")
    if (spelling := _only(name, column, row)) in _SHEET_ERRORS:
        raise ValueError(f"{name} holds a spreadsheet error")
    return spelling


def _only(name: str, column: Column, row: Row) -> str:
    """The one value under a header that may be repeated."""
    cells = [cell for cell in column.cells(row) if as_text(cell).strip()]
    if len(cells) > 1 and len({fold(as_text(cell)) for cell in cells}) > 1:
        raise ValueError(f"{name} has several values")
    if cells and isinstance(cells[0], float):
        # Stored as a number, 1.234 must not be taken for thousands.
        return f"{cells[0]!r}0" if repr(cells[0])[-4:-3] == "." else repr(cells[0])
    return as_text(cells[0]).strip() if cells else ""


@dataclass(frozen=True)
class Draft:
    contract: Contract
    tickets: list[Ticket]
    merged: dict[str, dict[str, str | None]]  # by field, each spelling that became another
    left_out: dict[str, list[int]]  # lines, by reason


def draft_suite(table: Table, recipe: Recipe) -> Draft:
    entries, left_out = read_entries(table, recipe)
    names = _field_names(recipe)
    fields = _read_fields(table.source, names, entries, recipe)
    unlabelled = [entry.line for entry in entries if not any(entry.spellings)]
    inferring = not (recipe.keep_unlabelled or recipe.contract)
    if unlabelled and inferring and _has_usual_choice(entries, list(fields.values())):
        left_out[UNLABELLED] = unlabelled
        entries = [entry for entry in entries if any(entry.spellings)]
        fields = _read_fields(table.source, names, entries, recipe)
    contract = recipe.contract or _contract(fields)

    @cache
    def read(spellings: tuple[str, ...]) -> dict[str, Any] | str:
        return _expected(dict(zip(names, spellings, strict=True)), fields, contract, recipe)

    tickets = []
    for entry in entries:
        if isinstance(expected := read(entry.spellings), str):
            left_out.setdefault(expected, []).append(entry.line)
        else:
            tickets.append(Ticket(entry.id, entry.text, expected))
    return Draft(contract, tickets, {name: _merged(fields[name]) for name in names}, left_out)


def _field_names(recipe: Recipe) -> list[str]:
    if not recipe.contract:
        return [tidy(label) for label in recipe.labels]
    known, names = list(recipe.contract.fields), []
    for label in recipe.labels:
        if not (
            found := positions(label, known) or positions(label.removeprefix("predicted_"), known)
        ):
            raise TicketproofError(
                f"the schema has no field {compact(label)}, only {compact(known)}"
            )
        names.append(known[found[0]])
    if missing := [n for n, f in recipe.contract.fields.items() if f.required and n not in names]:
        raise TicketproofError(f"the schema requires {compact(missing)}; give each as --label")
    return names


def _read_fields(
    source: str, names: list[str], entries: list[Entry], recipe: Recipe
) -> dict[str, Labels]:
    fields = {}
    for index, name in enumerate(names):
        spellings = Counter(entry.spellings[index] for entry in entries)
        try:
            if recipe.contract:
                fields[name] = match_labels(spellings, recipe.contract, name, recipe.decimal)
            elif any(spellings) or not entries:
                fields[name] = infer_labels(spellings, recipe.decimal, _quoted(entries, index))
            else:
                raise TicketproofError(
                    f"{source}: the column {compact(name)} is empty in every row"
                )
        except AmbiguousNumber as error:
            line = next(entry.line for entry in entries if entry.spellings[index] == error.text)
            raise TicketproofError(f"{source}:{line}: {name}: {error}") from None
    return fields


def _has_usual_choice(entries: list[Entry], fields: list[Labels]) -> bool:
    """Where a category is nearly always set, an empty row was never labelled: it is not null."""
    rows = [entry.spellings for entry in entries if any(entry.spellings)]
    return any(
        "enum" in labels.schema and sum(bool(row[index]) for row in rows) >= 0.8 * len(rows)
        for index, labels in enumerate(fields)
    )


def _quoted(entries: list[Entry], index: int) -> bool:
    pairs = [(e.spellings[index], e.text) for e in entries if e.spellings[index]]
    sample = pairs[:: 1 + len(pairs) // 1000]
    return sum(value.casefold() in text.casefold() for value, text in sample) > 0.8 * len(sample)


def _contract(fields: dict[str, Labels]) -> Contract:
    return Contract(
        {
            "description": "Label a support ticket.",
            "type": "object",
            "properties": {name: labels.schema for name, labels in fields.items()},
            "required": list(fields),
            "additionalProperties": False,
        }
    )


def _expected(
    spellings: dict[str, str], fields: dict[str, Labels], contract: Contract, recipe: Recipe
) -> dict[str, Any] | str:
    """A row's label, or why it has none."""
    expected = {}
    for name, text in spellings.items():
        if text not in fields[name].values:
            return f"{name} is not a number"
        value, field = fields[name].values[text], contract.fields[name]
        if value is not None or "null" in field.types:
            expected[name] = value
        elif field.required:
            return f"no {name}"
    return (recipe.contract and contract.problem(expected)) or expected


def _merged(labels: Labels) -> dict[str, str | None]:
    return {
        text: value
        for text, value in labels.values.items()
        if text and isinstance(value, str | None) and text != value
    }
