"""The contract: which JSON objects the application accepts. A bad one is refused early."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

from ticketproof.errors import TicketproofError
from ticketproof.files import decode_at, digest, read_text
from ticketproof.strict import compact, decode
from ticketproof.suite.drafts import normalise
from ticketproof.suite.extent import list_values, longest
from ticketproof.suite.schema import Schema, SchemaError, branches, listed_values, types_of, walk
from ticketproof.suite.scoring import Scoring
from ticketproof.suite.validator import Validator, equal, is_set

MAX_FIELD_VALUES = 100_000
_FEW_VALUES = 20

_BOUNDS = [
    ("minimum", "maximum"),
    ("minimum", "exclusiveMaximum"),
    ("exclusiveMinimum", "maximum"),
    ("exclusiveMinimum", "exclusiveMaximum"),
    ("minLength", "maxLength"),
    ("minItems", "maxItems"),
]


@dataclass(frozen=True)
class Field:
    name: str
    schema: Schema
    branches: list[Schema]
    description: str
    types: tuple[str, ...]
    required: bool


@dataclass(frozen=True, slots=True)
class Reading:
    """What a text says, whatever the label."""

    contract: "Contract"
    value: Any = None  # shared between equal texts: do not change it
    fits: bool = False
    syntax_error: str | None = None

    @property
    def json_valid(self) -> bool:
        return self.syntax_error is None

    @property
    def problem(self) -> str | None:
        """Why it does not parse, or does not fit. Slow to word, so only on demand."""
        if self.syntax_error:
            return f"not JSON: {self.syntax_error}"
        return None if self.fits else self.contract.problem(self.value)


class Contract:
    """A JSON Schema for an object. `check_schema` vets one that comes from a user."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema  # as written: what is hashed, stored and sent to a server
        self.root = root = normalise(schema if isinstance(schema, dict) else {})
        validator = Validator(root, root)
        self.fits, self.problem = validator.fits, validator.problem
        tops = branches(root, root)
        if len(tops) != 1 or types_of(tops[0]) != ["object"] or not tops[0].get("properties"):
            raise SchemaError('the contract must be one object with "properties"')
        top = tops[0]
        self.description: str = top.get("description", "")
        self.required: list[str] = top.get("required", [])
        self.fields = {name: self._field(name, rule) for name, rule in top["properties"].items()}
        self.closed = top.get("additionalProperties") is False  # no other key is allowed
        self._validators: dict[str, Validator] = {}
        self.read = lru_cache(4096)(self._read)
        self.scoring, self.scored = Scoring(), tuple(self.fields)

    def scored_by(self, scoring: Scoring) -> "Contract":
        other = copy(self)
        other.scoring = scoring
        other.scored = tuple(name for name in self.fields if scoring.rules.get(name) != "none")
        return other

    @cached_property
    def digest(self) -> str:
        return digest(self.schema)

    def field_fits(self, name: str, value: Any) -> bool:
        if name not in self._validators:
            self._validators[name] = Validator(self.fields[name].schema, self.root)
        return self._validators[name].fits(value)

    def same(self, a: Any, b: Any) -> bool:
        return equal(a, b, [self.root], self.root)

    def same_field(self, name: str, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
        """Whether two objects agree on a field. Both leaving it out is agreement."""
        if name not in a or name not in b:
            return name not in a and name not in b
        return equal(a[name], b[name], [self.fields[name].schema], self.root)

    def is_right(self, name: str, answer: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
        """Whether an answer earns a field, by the suite's rule for it."""
        if name not in self.scoring.rules or name not in answer or name not in expected:
            return self.same_field(name, answer, expected)
        if self.scoring.calls(name):
            fits = self.field_fits(name, answer[name])
            return fits and self.scoring.call(name, answer[name], expected[name])
        pair = ({name: self.scoring.normalised(name, each[name])} for each in (answer, expected))
        return self.same_field(name, *pair)

    def label_problem(self, label: Mapping[str, Any]) -> str | None:
        """Why this is no label. It need not have the fields that are not scored."""
        return self._for_labels.problem(label)

    @cached_property
    def _for_labels(self) -> "Contract":
        if not (waived := set(self.root.get("required", ())) - set(self.scored)):
            return self
        return Contract(
            self.root | {"required": [n for n in self.root["required"] if n not in waived]}
        )

    def render(self, value: Mapping[str, Any]) -> str:
        """The canonical answer: compact, with the keys in the contract's order."""
        return compact({name: value[name] for name in self.fields if name in value} | dict(value))

    def answers(self, limit: int) -> list[str] | None:
        """Every canonical answer, or None if there are more than `limit`."""
        values = list_values(self.root, self.root, limit)
        return None if values is None else [compact(v) for v in values if self.fits(v)]

    def values(self, name: str, limit: int = MAX_FIELD_VALUES) -> list[Any] | None:
        """Every value of a field, or None if there are more than `limit`."""
        values = list_values(self.fields[name].schema, self.root, limit)
        return None if values is None else [v for v in values if self.field_fits(name, v)]

    def kind(self, name: str) -> Literal["set", "listed", "open"]:
        """Whether a field holds tags, one of a few labels, or a value such as an amount."""
        if is_set(options := self.fields[name].branches):
            return "set"
        enumerated = all(listed_values(o) or o.get("type") == "null" for o in options)
        return "listed" if enumerated or self.values(name, _FEW_VALUES) is not None else "open"

    def labels(self, name: str) -> list[Any] | None:
        """The values of a field or, for a set, of its items. None if they cannot be listed."""
        if not is_set(options := self.fields[name].branches):
            return self.values(name)
        items = [o.get("items", True) for o in options if "array" in types_of(o)]
        return list_values({"anyOf": items}, self.root, MAX_FIELD_VALUES)

    def longest_answer(self) -> int:
        """Bytes in the longest bounded answer. No tokenizer needs more tokens than that."""
        return longest(self.root, self.root)

    def _read(self, raw: str) -> Reading:
        try:
            value = decode(raw)
        except ValueError as error:
            return Reading(self, syntax_error=str(error))
        return Reading(self, value, self.fits(value))

    def _field(self, name: str, schema: Schema | bool) -> Field:
        try:
            options = branches(schema, self.root)
        except SchemaError as error:
            raise SchemaError(f"#/properties/{name}: {error}") from None
        return Field(
            name,
            schema if isinstance(schema, dict) else {} if schema else {"enum": []},
            options,
            next((o["description"] for o in options if "description" in o), ""),
            tuple(dict.fromkeys(kind for option in options for kind in types_of(option))),
            name in self.required,
        )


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
