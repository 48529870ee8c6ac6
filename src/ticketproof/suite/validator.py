"""jsonschema with exact types: `true`, `1.0` and `"1"` are not the integer 1."""

from collections.abc import Iterator
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from ticketproof.strict import compact
from ticketproof.suite.schema import Schema, branches, types_of


def make_validator(schema: Schema) -> Validator:
    # `$schema` would bring the stock validator back; an empty registry never fetches.
    bare = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    return _Exact(bare, registry=Registry(), format_checker=_Exact.FORMAT_CHECKER)  # type: ignore[no-any-return]


def equal(a: Any, b: Any, schemas: list[Schema], root: Schema) -> bool:
    """Type-exact equality. Only where `schemas` admit a `number` are 600 and 600.0 equal."""
    if a != b:
        return False
    if type(a) is type(b) and not isinstance(a, dict | list):
        return True
    options = [branch for schema in schemas for branch in branches(schema, root)]
    if isinstance(a, dict):
        return all(equal(a[key], b[key], _children(options, key), root) for key in a)
    if isinstance(a, list):
        return all(equal(a[i], b[i], _children(options, i), root) for i in range(len(a)))
    return {type(a), type(b)} == {int, float} and any("number" in types_of(o) for o in options)


def _children(options: list[Schema], key: str | int) -> list[Schema]:
    if isinstance(key, str):
        found = [o.get("properties", {}).get(key, o.get("additionalProperties")) for o in options]
    else:
        found = [
            dict(enumerate(o.get("prefixItems", []))).get(key, o.get("items")) for o in options
        ]
    return [child for child in found if child is not None]


def _enum(_: Validator, values: list[Any], value: Any, schema: Schema) -> Iterator[Exception]:
    own = [{"type": schema.get("type"), "enum": values}]
    if not any(value == listed and equal(value, listed, own, {}) for listed in values):
        shown = ", ".join(map(compact, values[:8])) + (", …" if len(values) > 8 else "")
        yield ValidationError(f"{compact(value)} is not one of {shown}")


_Exact = validators.extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    {"enum": _enum, "const": lambda v, const, value, schema: _enum(v, [const], value, schema)},
    type_checker=Draft202012Validator.TYPE_CHECKER.redefine(
        "integer", lambda _, value: type(value) is int
    ),
)
