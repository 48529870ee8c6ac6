"""One spelling for a JSON Schema, whichever draft or generator it comes from."""

import re
from typing import Any
from urllib.parse import unquote

from ticketproof.suite.schema import Schema, SchemaError, map_children, walk

_DROPPED = {"$schema", "$id", "$anchor", "$defs", "definitions", "additionalItems", "dependencies"}
# An escape, a character class, a count in braces, or any other character.
PATTERN_PIECE = re.compile(r"\\[pPu]\{\w+(?:=\w+)?\}|\\.|\[(?:\\.|[^]\\])*]|\{\d*,?\d*\}|.", re.S)
_LAX_PIECES = {"\\Z": "$", "{": r"\{", "{}": r"\{\}"}


def normalise(written: Schema) -> Schema:
    """The same schema in draft 2020-12, where each `$ref` names a member of the root's `$defs`."""
    anchors = _anchors(written)
    names: dict[str, str] = {}
    definitions: dict[str, Any] = {}

    def convert(schema: Any, path: str) -> Any:
        if not isinstance(schema, dict):
            return schema
        if schema.get("not") is True or schema.get("not") == {}:  # how zod writes "undefined"
            return False
        if keyword := next((k for k in ("$dynamicRef", "$recursiveRef") if k in schema), None):
            raise SchemaError(f"{path}: {keyword} is not supported; use $ref")
        new = map_children(_upgraded(schema), convert, path)
        if isinstance(reference := new.get("$ref"), str):
            if reference not in names:
                name = re.sub(r"^#/(\$defs|definitions)/|\W", "", reference, flags=re.ASCII)
                while not name or name in names.values():
                    name += "_"
                names[reference] = name
                pending.append((name, _resolve(reference, written, anchors, path)))
            new["$ref"] = f"#/$defs/{names[reference]}"
        return new

    pending: list[tuple[str, Any]] = []
    root = convert(written, "#") or {}
    for name, target in pending:  # it grows as they are converted
        definitions[name] = convert(target, f"#/$defs/{name}")
    return root | {"$defs": definitions}


def _upgraded(schema: Schema) -> Schema:
    new = {keyword: rule for keyword, rule in schema.items() if keyword not in _DROPPED}
    if isinstance(schema.get("items"), list):
        new |= {"prefixItems": schema["items"], "items": schema.get("additionalItems", True)}
    if isinstance(dependencies := schema.get("dependencies"), dict):
        for name, rule in dependencies.items():
            keyword = "dependentRequired" if isinstance(rule, list) else "dependentSchemas"
            new[keyword] = new.get(keyword, {}) | {name: rule}
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(new.get(exclusive), bool) and new.pop(exclusive) and bound in new:
            new[exclusive] = new.pop(bound)
    if schema.get("nullable") is True and isinstance(schema.get("type"), str):  # OpenAPI 3.0
        new["type"] = list(dict.fromkeys([schema["type"], "null"]))
    if isinstance(pattern := schema.get("pattern"), str):
        new["pattern"] = _strict_pattern(pattern)
    if isinstance(patterns := schema.get("patternProperties"), dict):
        new["patternProperties"] = {_strict_pattern(p): rule for p, rule in patterns.items()}
    return new


def _strict_pattern(pattern: str) -> str:
    """ECMA-262's Unicode mode refuses a few spellings that Python and browsers take."""

    def strict(piece: str) -> str:
        if piece.startswith("["):  # as in [\w-.]
            return re.sub(r"(\\[dsw])-|(\\.)", lambda m: m[2] or m[1] + r"\-", piece)
        return _LAX_PIECES.get(piece, piece.replace("{,", "{0,"))

    pattern = re.sub(r"\\([^\0-\x7f])|(\\.)", lambda m: m[1] or m[2], pattern)  # as in \€
    pattern = re.sub(r"\(\?P=(\w+)\)", r"\\k<\1>", pattern.replace("(?P<", "(?<"))
    return "".join(map(strict, PATTERN_PIECE.findall(pattern)))


def _anchors(root: Schema) -> dict[str, Schema]:
    """The subschemas that a `$ref` can name other than by a pointer."""
    found = {}
    for path, schema in walk(root):
        if isinstance(anchor := schema.get("$anchor"), str):
            found[f"#{anchor}"] = schema
        if isinstance(name := schema.get("$id"), str) and not name.startswith("#/"):
            found[name] = schema
            relative = (str(part.get("$ref")).startswith("#") for _, part in walk(schema))
            if schema is not root and not name.startswith("#") and any(relative):
                raise SchemaError(f"{path}: a nested $id changes what a $ref within it means")
    return found


def _resolve(reference: str, root: Schema, anchors: dict[str, Schema], path: str) -> Any:
    if reference in anchors:
        return anchors[reference]
    where = f"{path}: $ref {reference}"
    if not reference.startswith("#"):
        raise SchemaError(f"{where} is outside this file, and nothing is fetched; use $defs")
    anchor, *steps = unquote(reference).split("/")
    target: Any = root if anchor == "#" else None
    for step in steps:
        members = dict(enumerate(target)) if isinstance(target, list) else target
        key = step.replace("~1", "/").replace("~0", "~")
        found = {str(k): v for k, v in members.items()} if isinstance(members, dict) else {}
        target = found.get(key)
    if not isinstance(target, dict | bool):
        raise SchemaError(f"{where} points at nothing that is a schema")
    return target
