"""The contract: which JSON objects the application accepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ticketproof.files import digest
from ticketproof.strict import compact
from ticketproof.suite.drafts import normalise
from ticketproof.suite.extent import list_values, longest
from ticketproof.suite.schema import Schema, SchemaError, branches, types_of
from ticketproof.suite.validator import Validator, equal

MAX_FIELD_VALUES = 100_000


@dataclass(frozen=True)
class Field:
    name: str
    schema: Schema
    branches: list[Schema]
    description: str
    types: tuple[str, ...]
    required: bool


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

    def longest_answer(self) -> int:
        """Bytes in the longest bounded answer. No tokenizer needs more tokens than that."""
        return longest(self.root, self.root)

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
