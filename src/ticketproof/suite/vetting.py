"""Refusing a user's schema early, with the place and the cause."""

from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator, SchemaError

from ticketproof.errors import TicketproofError
from ticketproof.files import read_text
from ticketproof.suite.contract import Contract
from ticketproof.suite.jsonl import decode_at
from ticketproof.suite.schema import Schema, branches, follow, types_of, walk

_BOUNDS = [
    ("minimum", "maximum"),
    ("minimum", "exclusiveMaximum"),
    ("exclusiveMinimum", "maximum"),
    ("exclusiveMinimum", "exclusiveMaximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
]
# Older drafts' keywords, which a 2020-12 validator would skip without a word.
_RENAMED = {
    "dependencies": "dependentRequired",
    "additionalItems": "items",
    "$recursiveRef": "$ref",
}


def read_contract(path: Path) -> Contract:
    return check_schema(decode_at(read_text(path), path), str(path))


def check_schema(schema: Any, source: str) -> Contract:
    """The contract of `schema`, or an error that starts with `source`."""
    try:
        Draft202012Validator.check_schema(schema)
        for path, subschema in walk(schema):
            if problem := _problem(subschema, schema, path):
                raise TicketproofError(f"{source}: {path}: {problem}")
        tops = branches(schema, schema)
        if len(tops) != 1 or types_of(tops[0]) != ["object"] or not tops[0].get("properties"):
            raise TicketproofError(f'{source}: the contract must be one object with "properties"')
        contract = Contract(schema)
    except SchemaError as error:
        path = "/".join(["#", *map(str, error.absolute_path)])
        raise TicketproofError(f"{source}: {path}: {error.message[:300]}") from None
    except RecursionError:
        raise TicketproofError(f"{source}: a $ref leads only back to itself") from None
    for name in tops[0].get("required", ()):
        if name not in contract.fields:
            raise TicketproofError(f'{source}: "{name}" is required but not in "properties"')
    for name in contract.fields:
        if contract.values(name, limit=256) == []:
            raise TicketproofError(f'{source}: no value fits the field "{name}"')
    return contract


def _problem(schema: Schema, root: Schema, path: str) -> str | None:
    if schema.get("enum") == []:
        return "the enum is empty, so no value fits"
    for low, high in _BOUNDS:
        if low in schema and high in schema and schema[low] > schema[high]:
            return f"{low} {schema[low]} is above {high} {schema[high]}, so no value fits"
    for old, new in _RENAMED.items():
        if old in schema:
            return f"{old} belongs to an older draft; JSON Schema 2020-12 has {new}"
    if "$dynamicRef" in schema or ("$id" in schema and path != "#"):
        return "$dynamicRef and a nested $id are not supported; use $ref and $defs"
    if reference := schema.get("$ref"):
        if not reference.startswith("#"):
            return f"$ref {reference} is outside this file, and nothing is fetched; use $defs"
        try:
            if not isinstance(follow(reference, root), dict | bool):
                return f"$ref {reference} does not point at a schema"
        except LookupError:
            return f"$ref {reference} points at nothing"
        branches(schema, root)  # overflows on a reference that never reaches a type
    return None
