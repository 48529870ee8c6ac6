"""Walking a JSON Schema: its subschemas and its alternatives."""

from collections.abc import Callable, Iterator
from itertools import count
from typing import Any, TypeAlias

from ticketproof.errors import TicketproofError

Schema: TypeAlias = dict[str, Any]

MAX_COMBINATIONS = 1024  # of the alternatives in the parts of an `allOf`
_MAX_STEPS = 300_000
_NAMED = {"$defs", "definitions", "dependentSchemas", "patternProperties", "properties"}
_LISTED = {"allOf", "anyOf", "oneOf", "prefixItems"}
_SINGLE = {"additionalProperties", "contains", "else", "if", "items", "not", "propertyNames"}
_SINGLE |= {"then", "unevaluatedItems", "unevaluatedProperties"}
# The keywords that can make a value invalid. Any other is an annotation.
ASSERTIONS = (_NAMED | _LISTED | _SINGLE) - {"$defs", "definitions"}
ASSERTIONS |= {"$ref", "type", "enum", "const", "format", "pattern", "multipleOf", "uniqueItems"}
ASSERTIONS |= {"required", "dependentRequired", "exclusiveMinimum", "exclusiveMaximum"}
ASSERTIONS |= {
    end + of for end in ("min", "max") for of in ("imum", "Length", "Items", "Properties")
}
_TYPE_NAMES = {type(None): "null", bool: "boolean", int: "integer", float: "number"}
_TYPE_NAMES |= {str: "string", list: "array", dict: "object"}


class SchemaError(TicketproofError):
    """What is wrong with a schema. Whoever read it adds the file's name."""


def map_children(schema: Schema, change: Callable[[Any, str], Any], path: str = "#") -> Schema:
    """A copy in which each direct subschema is `change(subschema, its JSON Pointer)`."""
    new = dict(schema)
    for keyword, rule in schema.items():
        here = f"{path}/{keyword}"
        if keyword in _NAMED and isinstance(rule, dict):
            new[keyword] = {name: change(child, f"{here}/{name}") for name, child in rule.items()}
        elif keyword in _LISTED | {"items"} and isinstance(rule, list):
            new[keyword] = [change(child, f"{here}/{n}") for n, child in enumerate(rule)]
        elif keyword in _SINGLE:
            new[keyword] = change(rule, here)
    return new


def walk(schema: object, path: str = "#") -> Iterator[tuple[str, Schema]]:
    """Every subschema with its JSON Pointer, parents first. References are not followed."""
    if isinstance(schema, dict):
        yield path, schema
        found: list[tuple[object, str]] = []
        map_children(schema, lambda *child: found.append(child), path)
        for child in found:
            yield from walk(*child)


def follow(reference: str, root: Schema) -> Any:
    """What a `$ref` points at, where `root` is in normal form."""
    return root["$defs"][reference.removeprefix("#/$defs/")]


def branches(schema: Schema | bool, root: Schema) -> list[Schema]:
    """The alternatives that `schema` offers, each with its references and parents merged in.

    `root` is in normal form. A `oneOf` is read as an `anyOf`, and where two parts have the same
    keyword, one of them is kept aside in an `allOf`.
    """
    steps = count()

    def expand(schema: Schema | bool) -> list[Schema]:
        if next(steps) > _MAX_STEPS:
            raise SchemaError(f"its references and alternatives number over {_MAX_STEPS:,}")
        if isinstance(schema, bool):
            return [{}] if schema else []
        rest = dict(schema)
        if "$ref" in rest:
            parts = expand(follow(rest.pop("$ref"), root))
        elif keyword := next((k for k in ("anyOf", "oneOf") if k in rest), None):
            parts = [branch for option in rest.pop(keyword) for branch in expand(option)]
        elif "allOf" in rest:
            parts = [{}]
            for part in rest.pop("allOf"):
                parts = _combine(parts, expand(part))
        else:
            return [rest]
        return _combine(parts, expand(rest)) if rest else parts

    return expand(schema)


def listed_values(branch: Schema) -> list[Any] | None:
    return [branch["const"]] if "const" in branch else branch.get("enum")


def types_of(branch: Schema) -> list[str]:
    """The JSON types that a branch admits."""
    if declared := branch.get("type"):
        return [declared] if isinstance(declared, str) else list(declared)
    if (values := listed_values(branch)) is not None:
        return list(dict.fromkeys(_TYPE_NAMES[type(value)] for value in values))
    return ["object"] if "properties" in branch else list(_TYPE_NAMES.values())


def members(branch: Schema, key: str | int) -> list[Schema | bool]:
    """The schemas that may govern a key of an object, or an index of an array."""
    if isinstance(key, int):
        first = branch.get("prefixItems", ())
        return [first[key] if key < len(first) else branch.get("items", True)]
    if key in branch.get("properties", ()):
        return [branch["properties"][key]]
    return [*branch.get("patternProperties", {}).values(), branch.get("additionalProperties", True)]


def _combine(inner: list[Schema], outer: list[Schema]) -> list[Schema]:
    if min(len(inner), len(outer)) > 1 and len(inner) * len(outer) > MAX_COMBINATIONS:
        raise SchemaError(f"its alternatives combine in over {MAX_COMBINATIONS:,} ways")
    return [merged for a in inner for b in outer if (merged := _merge(a, b)).get("type") != []]


def _merge(inner: Schema, outer: Schema) -> Schema:
    merged, pair = inner | outer, (inner, outer)
    aside = [*inner.get("allOf", ()), *outer.get("allOf", ())]
    for keyword in (keyword for keyword in inner if keyword in outer and keyword in ASSERTIONS):
        if keyword == "required":
            merged[keyword] = list(dict.fromkeys(inner[keyword] + outer[keyword]))
        elif keyword == "uniqueItems":
            merged[keyword] = inner[keyword] or outer[keyword]
        elif keyword == "type":
            merged[keyword] = _shared_types(types_of(inner), types_of(outer))
        elif keyword in ("items", "additionalProperties"):
            merged[keyword] = _all_of([inner[keyword], outer[keyword]])
        elif keyword not in ("allOf", "properties", "prefixItems"):
            aside += [{keyword: inner[keyword]}] * (inner[keyword] != outer[keyword])
    if "properties" in merged:
        names = inner.get("properties", {}) | outer.get("properties", {})
        merged["properties"] = {n: _all_of([members(p, n)[-1] for p in pair]) for n in names}
    if "prefixItems" in merged:
        places = range(max(len(part.get("prefixItems", ())) for part in pair))
        merged["prefixItems"] = [_all_of([members(p, n)[0] for p in pair]) for n in places]
    return merged | {"allOf": aside} if aside else merged


def _shared_types(some: list[str], others: list[str]) -> str | list[str]:
    def admit(kinds: list[str], kind: str) -> bool:
        return kind in kinds or (kind == "integer" and "number" in kinds)

    shared = [k for k in dict.fromkeys(others + some) if admit(some, k) and admit(others, k)]
    return shared[0] if len(shared) == 1 else shared


def _all_of(schemas: list[Schema | bool]) -> Schema | bool:
    rest = [schema for schema in schemas if schema is not True]
    if not rest or False in rest:
        return not rest
    return rest[0] if rest[0] is rest[-1] else {"allOf": rest}
