"""The parts of a contract that a server may accept and then not enforce."""

import re

from ticketproof.suite import Contract
from ticketproof.suite.schema import ASSERTIONS, Schema, types_of, walk

# What llama.cpp turns into a grammar. No protocol says what another server does.
_ENFORCED = {"enum", "const", "properties", "required", "additionalProperties", "items"}
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength"}
_MAX_COUNT = 1999  # beyond it, or with a class such as \d, the grammar does not compile
_PLAIN_PATTERN = re.compile(r"\^(?!.*(\\[bdsw]|\(\?)).*\$", re.IGNORECASE)
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_FORMATS = {"date", "time", "date-time", "uuid"}


def unenforced(contract: Contract) -> list[str]:
    return [
        f"a server may not enforce {keyword} at {path}; our validator judges each answer"
        for path, schema in walk(contract.schema)
        for keyword in schema
        if keyword in ASSERTIONS and not _is_enforced(keyword, schema)
    ]


def _is_enforced(keyword: str, schema: Schema) -> bool:
    if keyword == "type":
        return True
    if choice := next((k for k in ("$ref", "anyOf", "oneOf") if k in schema), None):
        return keyword == choice != "oneOf"  # siblings are dropped; oneOf is read as anyOf
    if keyword in _BOUNDS:
        return set(types_of(schema)) <= {"integer", "null"}
    if keyword == "pattern":
        return bool(_PLAIN_PATTERN.fullmatch(schema[keyword]))
    if keyword == "format":
        return schema[keyword] in _FORMATS
    if keyword in _COUNTS:
        return schema[keyword] <= _MAX_COUNT and not schema.keys() & {"pattern", "format"}
    return keyword in _ENFORCED
