"""The parts of a contract that a server may accept and then not enforce."""

from jsonschema import Draft202012Validator

from ticketproof.suite import Contract
from ticketproof.suite.schema import Schema, types_of, walk

# What llama.cpp turns into a grammar. No protocol says what another server does.
_ENFORCED = {"enum", "const", "properties", "required", "additionalProperties"}
_ENFORCED |= {"items", "minItems", "maxItems"}
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_FORMATS = {"date", "time", "date-time", "uuid"}


def unenforced(contract: Contract) -> list[str]:
    return [
        f"a server may not enforce {keyword} at {path}; our validator judges each answer"
        for path, schema in walk(contract.schema)
        for keyword in schema
        if keyword in Draft202012Validator.VALIDATORS and not _is_enforced(keyword, schema)
    ]


def _is_enforced(keyword: str, schema: Schema) -> bool:
    if keyword == "type":
        return True
    if choice := next((k for k in ("$ref", "anyOf", "oneOf") if k in schema), None):
        return keyword == choice != "oneOf"  # siblings are dropped; oneOf is read as anyOf
    if keyword in _BOUNDS:
        return set(types_of(schema)) <= {"integer", "null"}
    if keyword == "pattern":
        return bool(schema[keyword].startswith("^") and schema[keyword].endswith("$"))
    if keyword == "format":
        return schema[keyword] in _FORMATS
    if keyword in ("minLength", "maxLength"):
        return not schema.keys() & {"pattern", "format"}
    return keyword in _ENFORCED
