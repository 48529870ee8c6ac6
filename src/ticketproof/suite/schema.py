"""Walking a JSON Schema: its subschemas, references and alternatives."""

from collections.abc import Iterator
from typing import Any, TypeAlias
from urllib.parse import unquote

Schema: TypeAlias = dict[str, Any]

ANNOTATIONS = frozenset(
    {"$comment", "$defs", "$id", "$schema", "default", "definitions", "deprecated"}
    | {"description", "examples", "readOnly", "title", "writeOnly"}
)
_NAMED = {"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"}
_LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SINGLE = {"additionalProperties", "contains", "else", "if", "items", "not", "propertyNames"}
_SINGLE |= {"then", "unevaluatedItems", "unevaluatedProperties"}
_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number"}
_TYPE_NAMES |= {str: "string", list: "array", dict: "object"}


def walk(schema: object, path: str = "#") -> Iterator[tuple[str, Schema]]:
    """Every subschema with its JSON Pointer, parents first. References are not followed."""
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword, value in list(schema.items()):
        if keyword in _NAMED:
            for name, child in value.items():
                yield from walk(child, f"{path}/{keyword}/{name}")
        elif keyword in _LISTED or (keyword in _SINGLE and isinstance(value, list)):
            for index, child in enumerate(value):
                yield from walk(child, f"{path}/{keyword}/{index}")
        elif keyword in _SINGLE:
            yield from walk(value, f"{path}/{keyword}")


def follow(reference: str, root: Schema) -> Any:
    """What a local reference such as `#/$defs/Item` points at, or `LookupError`."""
    if reference != "#" and not reference.startswith("#/"):
        raise LookupError(reference)
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list) and step.isdigit():
            target = target[int(step)]
        elif isinstance(target, dict):
            target = target[step.replace("~1", "/").replace("~0", "~")]
        else:
            raise LookupError(reference)
    return target


def branches(schema: Schema | bool, root: Schema) -> list[Schema]:
    """The alternatives that `schema` offers, each with its references and parent merged in.

    They describe a contract, and may admit more than it does: only the validator judges.
    """
    if isinstance(schema, bool):
        return [{}] if schema else []
    rest = dict(schema)
    if "$ref" in rest:
        parts = branches(follow(rest.pop("$ref"), root), root)
    elif keyword := next((k for k in ("anyOf", "oneOf") if k in rest), None):
        parts = [branch for option in rest.pop(keyword) for branch in branches(option, root)]
    elif "allOf" in rest:
        parts = [{}]
        for part in rest.pop("allOf"):
            parts = [_merge(a, b) for a in parts for b in branches(part, root)]
    else:
        return [rest]
    return [_merge(part, outer) for part in parts for outer in branches(rest, root)]


def listed_values(branch: Schema) -> list[Any] | None:
    return [branch["const"]] if "const" in branch else branch.get("enum")


def types_of(branch: Schema) -> list[str]:
    """The JSON types that a branch admits."""
    if declared := branch.get("type"):
        return [declared] if isinstance(declared, str) else list(declared)
    if (values := listed_values(branch)) is not None:
        return list(dict.fromkeys(_TYPE_NAMES[type(value)] for value in values))
    return ["object"] if "properties" in branch else list(_TYPE_NAMES.values())


def _merge(inner: Schema, outer: Schema) -> Schema:
    merged = inner | outer
    if "properties" in inner and "properties" in outer:
        merged["properties"] = inner["properties"] | {
            name: {"allOf": [inner["properties"][name], own]}
            if name in inner["properties"]
            else own
            for name, own in outer["properties"].items()
        }
    if "required" in inner and "required" in outer:
        merged["required"] = [*inner["required"], *outer["required"]]
    return merged
