"""Refusing a user's schema early, with the place and the cause."""

from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.files import read_text
from ticketproof.suite.contract import Contract
from ticketproof.suite.jsonl import decode_at
from ticketproof.suite.schema import Schema, SchemaError, branches, walk

_BOUNDS = [
    ("minimum", "maximum"),
    ("minimum", "exclusiveMaximum"),
    ("exclusiveMinimum", "maximum"),
    ("exclusiveMinimum", "exclusiveMaximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
]


def read_contract(path: Path) -> Contract:
    return check_schema(decode_at(read_text(path), path), str(path))


def check_schema(schema: Any, source: str) -> Contract:
    """The contract of `schema`, or an error that starts with `source`."""
    try:
        contract = Contract(schema)
        for path, subschema in walk(contract.root):
            if problem := _problem(subschema, contract.root):
                raise SchemaError(f"{path}: {problem}")
        for name in contract.required:
            if name not in contract.fields:
                raise SchemaError(f'"{name}" is required but not in "properties"')
            if contract.values(name, limit=256) == []:
                raise SchemaError(f'no value fits the field "{name}"')
    except SchemaError as error:
        raise TicketproofError(f"{source}: {error}") from None
    except RecursionError:
        raise TicketproofError(f"{source}: a $ref leads only back to itself") from None
    return contract


def _problem(schema: Schema, root: Schema) -> str | None:
    if schema.get("enum") == []:
        return "the enum is empty, so no value fits"
    for low, high in _BOUNDS:
        if low in schema and high in schema and schema[low] > schema[high]:
            return f"{low} {schema[low]} is above {high} {schema[high]}, so no value fits"
    try:
        branches(schema, root)  # overflows on a reference that never reaches a type
    except SchemaError as error:
        return str(error)
    return None
