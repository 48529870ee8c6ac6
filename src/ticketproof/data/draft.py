"""From the rows of an export to a contract and labelled tickets."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from ticketproof.data.columns import positions, tidy
from ticketproof.data.dates import Ambiguous, read_dates
from ticketproof.data.entries import Entry, LeftOut, Recipe, read_entries
from ticketproof.data.labels import Labels, infer_labels, match_labels, read_numbers
from ticketproof.data.table import Table
from ticketproof.data.tags import looks_like_tags, read_tags
from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.suite import Contract, Ticket

UNLABELLED = "no label; --keep-unlabelled reads that as null"


@dataclass(frozen=True)
class Draft:
    contract: Contract
    tickets: list[Ticket]
    ranks: list[Any]  # of each ticket: its date or, without --split-by, the number of its file
    merged: dict[str, dict[str, Any]]  # by field, each spelling that became another
    left_out: LeftOut
    like_tags: list[str]  # fields that were read as one value each


def draft_suite(tables: Sequence[Table], recipe: Recipe) -> Draft:
    for name in recipe.text:  # the first of the names that is missing is the one to report
        tables[0].column(name)
    columns = [tidy(tables[0].column(label).name) for label in recipe.labels]
    names = _field_names(columns, recipe.contract)
    entries, left_out = read_entries(tables, recipe, names)
    fields = _read_fields(tables[0].source, names, entries, recipe)
    unlabelled = [entry.place for entry in entries if not any(entry.spellings)]
    inferring = not (recipe.keep_unlabelled or recipe.contract)
    if unlabelled and inferring and _has_usual_choice(entries, list(fields.values())):
        left_out[UNLABELLED] = unlabelled
        entries = [entry for entry in entries if any(entry.spellings)]
        fields = _read_fields(tables[0].source, names, entries, recipe)
    contract = recipe.contract or _contract(fields)
    ranks = _read_ranks(entries, recipe)

    @cache
    def read(spellings: tuple[str, ...]) -> dict[str, Any] | str:
        return _expected(dict(zip(names, spellings, strict=True)), fields, contract, recipe)

    kept = []
    for entry in entries:
        if isinstance(expected := read(entry.spellings), str):
            left_out[expected].append(entry.place)
        else:
            kept.append((Ticket(entry.id, entry.text, expected, entry.kept), entry))
    like_tags = [
        name
        for name, field in fields.items()
        if not (recipe.contract or field.parts or "format" in field.schema)
        and all(isinstance(value, str | None) for value in field.values.values())
        and looks_like_tags(field.values)
    ]
    tickets, merged = [ticket for ticket, _ in kept], {n: _merged(fields[n]) for n in names}
    ranked = [ranks.get(entry.date, entry.file) for _, entry in kept]
    return Draft(contract, tickets, ranked, merged, left_out, like_tags)


def _field_names(columns: list[str], contract: Contract | None) -> list[str]:
    if not contract:
        return columns
    known, names = list(contract.fields), []
    for label in columns:
        if not (
            found := positions(label, known) or positions(label.removeprefix("predicted_"), known)
        ):
            raise TicketproofError(
                f"the schema has no field {compact(label)}, only {compact(known)}; "
                "--label FIELD=COLUMN reads a field from another column"
            )
        names.append(known[found[0]])
    if missing := [n for n, f in contract.fields.items() if f.required and n not in names]:
        raise TicketproofError(f"the schema requires {compact(missing)}; give each as --label")
    return names


def _read_fields(
    source: str, names: list[str], entries: list[Entry], recipe: Recipe
) -> dict[str, Labels]:
    fields = {}
    for index, (name, label) in enumerate(zip(names, recipe.labels, strict=True)):
        spellings = Counter(entry.spellings[index] for entry in entries)
        if entries and not (recipe.contract or any(spellings)):
            raise TicketproofError(f"{source}: the column {compact(name)} is empty in every row")
        with _placing(name, entries, (entry.spellings[index] for entry in entries)):
            if recipe.holds_tags(label, name):
                fields[name] = read_tags(spellings, recipe.contract, name)
            elif recipe.contract:
                fields[name] = match_labels(spellings, recipe.contract, name, recipe.spelling)
            else:
                fields[name] = infer_labels(spellings, recipe.spelling, _quoted(entries, index))
    return fields


def _read_ranks(entries: list[Entry], recipe: Recipe) -> dict[str, Any]:
    """Each spelling of a date as a moment. Seconds since 1970, or rising ids, do as numbers."""
    if not recipe.split_by:
        return {}
    texts = dict.fromkeys(entry.date for entry in entries)
    with _placing(recipe.split_by, entries, (entry.date for entry in entries)):
        dates = read_dates(texts, recipe.spelling.date_order)
        ranks: dict[str, Any] = dates or read_numbers(texts, recipe.spelling.decimal or ".")
    if odd := next((entry for entry in entries if entry.date not in ranks), None):
        cause = (
            f"{compact(odd.date[:200])} is not a date like the others" if odd.date else "is empty"
        )
        raise TicketproofError(f"{odd.source}:{odd.line}: {recipe.split_by}: {cause}")
    return ranks


@contextmanager
def _placing(name: str, entries: list[Entry], cells: Iterable[str]) -> Iterator[None]:
    try:
        yield
    except Ambiguous as error:
        entry = next(e for e, cell in zip(entries, cells, strict=True) if cell == error.text)
        raise TicketproofError(f"{entry.source}:{entry.line}: {name}: {error}") from None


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
            return f"{name} is not a {fields[name].schema.get('format', 'number')}"
        value, field = fields[name].values[text], contract.fields[name]
        if value is not None or "null" in field.types:
            expected[name] = value
        elif field.required:
            return f"no {name}"
    return (recipe.contract and contract.problem(expected)) or expected


def _merged(labels: Labels) -> dict[str, Any]:
    """Words that changed, and numbers or dates that came in several spellings."""
    values, spellings = labels.parts or labels.values, defaultdict(list)
    for text, value in values.items():
        spellings[compact(value)].append(text)
    plain = not {"format", "items"} & labels.schema.keys() or bool(labels.parts)
    return {
        text: value
        for text, value in values.items()
        if text
        and text not in (value, compact(value))
        and ((plain and isinstance(value, str | None)) or len(spellings[compact(value)]) > 1)
    }
