"""JSON Schema with exact types: `true`, `1.0` and `"1"` are not the integer 1."""

import json
from collections.abc import Iterator
from typing import Any

from jsonschema_rs import Draft202012Validator, ValidationError, ValidationErrorKind

from ticketproof.strict import compact
from ticketproof.suite.schema import (
    Schema,
    SchemaError,
    branches,
    listed_values,
    map_children,
    members,
    types_of,
    walk,
)
from ticketproof.text import encodable

_EXACT = "x-ticketproof-exact"
_SHOWN_VALUES = 8


class Validator:
    """For `schema`, whose references point into `root`. Both are in normal form."""

    def __init__(self, schema: Schema | bool, root: Schema) -> None:
        whole = _with_definitions(schema, root) if isinstance(schema, dict) else schema
        try:
            self._validator = Draft202012Validator(
                _marked(_encodable(whole)), validate_formats=True, keywords={_EXACT: _Exact}
            )
        except ValidationError as error:
            path = "/".join(["#", *map(str, error.instance_path)])
            raise SchemaError(f"{path}: {_message(error)}") from None

    def fits(self, value: Any) -> bool:
        try:
            return self._validator.is_valid(value)
        except UnicodeEncodeError:
            return self._validator.is_valid(_encodable(value))

    def problem(self, value: Any) -> str | None:
        """Why `value` does not fit, in a line; None if it does."""
        if self.fits(value):
            return None
        causes = _causes(next(self._validator.iter_errors(_encodable(value))))
        error = max(causes, key=lambda e: (len(e.instance_path), e.schema_path[-1:] != ["type"]))
        where = ".".join(map(str, error.instance_path))
        return (f"{where}: " if where else "") + _message(error)


def equal(a: Any, b: Any, schemas: list[Schema | bool], root: Schema) -> bool:
    """Type-exact equality, except that a set has no order and a `number` 600 equals 600.0."""
    if type(a) is not type(b) and a != b:
        return False
    if type(a) is type(b) and not isinstance(a, dict | list):
        return bool(a == b)
    options = [branch for s in schemas if s is not True for branch in branches(s, root)]
    if not isinstance(a, dict | list):
        return {type(a), type(b)} == {int, float} and any("number" in types_of(o) for o in options)
    if len(a) != len(b) or (isinstance(a, dict) and a.keys() != b.keys()):
        return False
    if isinstance(a, list) and is_set(options):
        a, b = sorted(a, key=_order), sorted(b, key=_order)
    return all(
        equal(a[key], b[key], [m for o in options for m in members(o, key)], root)
        for key in (a if isinstance(a, dict) else range(len(a)))
    )


def is_set(options: list[Schema]) -> bool:
    """Whether every array among these branches has unique items, and none has fixed places."""
    arrays = [option for option in options if "array" in types_of(option)]
    return bool(arrays) and all(o.get("uniqueItems") and "prefixItems" not in o for o in arrays)


def _order(value: Any) -> str:
    """A sort key that is the same for equal values, however they are written."""
    if isinstance(value, dict):
        return repr(sorted((key, _order(each)) for key, each in value.items()))
    if isinstance(value, list):
        return repr(sorted(map(_order, value)))
    return repr(int(value) if isinstance(value, float) and value.is_integer() else value)


class _Exact:
    """The standard takes 1.0 for the integer 1, and an application's parser may not."""

    def __init__(self, schema: Schema, *_: object) -> None:
        self._whole = "number" not in types_of(schema)
        self._listed = listed_values(schema)

    def validate(self, value: Any) -> None:
        if self._whole and isinstance(value, float):
            raise ValueError(f"{value} is not an integer")
        nested = self._listed and isinstance(value, dict | list)
        if nested and not any(_is_listed(value, listed) for listed in self._listed or ()):
            raise ValueError(f"{compact(value)} is not one of the listed values")


def _is_listed(value: Any, listed: Any) -> bool:
    """Equal, with no float where an integer is listed."""
    if value != listed or not isinstance(listed, dict | list):
        return bool(value == listed) and not (type(value) is float and type(listed) is int)
    keys = listed if isinstance(listed, dict) else range(len(listed))
    return all(_is_listed(value[key], listed[key]) for key in keys)


def _with_definitions(schema: Schema, root: Schema) -> Schema:
    """Only those that it needs, since a large contract has a validator for each of its lists."""
    needed: dict[str, Any] = {}
    pending = [] if schema is root else [schema]
    while pending:
        for _, part in walk(pending.pop()):
            if "$ref" in part and (name := part["$ref"].rpartition("/")[2]) not in needed:
                needed[name] = root["$defs"][name]
                pending.append(needed[name])
    return {"$defs": needed} | schema


def _marked(schema: Any, _: str = "") -> Any:
    """With `_Exact` wherever it can matter, and nowhere else, since it is a call into Python."""
    if not isinstance(schema, dict):
        return schema
    listed = [schema.get("const"), *(e if isinstance(e := schema.get("enum"), list) else ())]
    numeric = any(type(value) in (int, dict, list) for value in listed)
    needed = numeric or "integer" in str(schema.get("type"))
    return map_children(schema, _marked) | ({_EXACT: True} if needed else {})


def _encodable(value: Any) -> Any:
    return json.loads(encodable(compact(value)))


def _causes(error: ValidationError) -> Iterator[ValidationError]:
    """What went wrong within each alternative, which says more than that none fits."""
    if context := getattr(error.kind, "context", None):
        yield from (cause for errors in context for each in errors for cause in _causes(each))
    if not context or isinstance(error.kind, ValidationErrorKind.OneOfMultipleValid):
        yield error


def _message(error: ValidationError) -> str:
    error = next(_causes(error))
    if not isinstance(error.kind, ValidationErrorKind.Enum):
        return f"{error.message:.300}"
    values = error.kind.options
    shown = ", ".join(map(compact, values[:_SHOWN_VALUES])) + ", …" * (len(values) > _SHOWN_VALUES)
    return f"{compact(error.instance):.100} is not one of {shown:.300}"
