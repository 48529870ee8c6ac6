"""The contract: which JSON objects the application accepts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from jsonschema.exceptions import best_match

from ticketproof.files import digest
from ticketproof.strict import compact
from ticketproof.suite.extent import list_values, longest
from ticketproof.suite.schema import Schema, branches, types_of
from ticketproof.suite.screening import make_screen
from ticketproof.suite.validator import equal, make_validator

MAX_FIELD_VALUES = 100_000


@dataclass(frozen=True)
class Field:
    name: str
    schema: Schema
    description: str
    types: tuple[str, ...]
    required: bool


class Contract:
    """A JSON Schema for an object. `check_schema` vets one that comes from a user."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._top = branches(schema, schema)[0]
        self.description: str = self._top.get("description", "")
        self.fields = {name: self._field(name) for name in self._top["properties"]}
        self.closed = self._top.get("additionalProperties") is False  # no other key is allowed
        self._validator = make_validator(schema)
        self._screen = make_screen(schema, self._validator)

    @cached_property
    def digest(self) -> str:
        return digest(self.schema)

    def fits(self, value: Any) -> bool:
        return self._screen(value)

    def problem(self, value: Any) -> str | None:
        """Why `value` does not fit, in a line; None if it does."""
        if self.fits(value):
            return None
        if (error := best_match(self._validator.iter_errors(value))) is None:
            return None
        where = ".".join(map(str, error.absolute_path))
        return (f"{where}: " if where else "") + f"{error.message:.300}"

    def same(self, a: Any, b: Any) -> bool:
        return equal(a, b, [self.schema], self.schema)

    def same_field(self, name: str, a: Mapping[str, Any], b: Mapping[str, Any]) -> bool:
        """Whether two objects agree on a field. Both leaving it out is agreement."""
        if name not in a or name not in b:
            return name not in a and name not in b
        return equal(a[name], b[name], [self.fields[name].schema], self.schema)

    def render(self, value: Mapping[str, Any]) -> str:
        """The canonical answer: compact, with the keys in the contract's order."""
        return compact({name: value[name] for name in self.fields if name in value} | dict(value))

    def answers(self, limit: int) -> list[str] | None:
        """Every canonical answer, or None if there are more than `limit`."""
        values = list_values(self.schema, self.schema, limit)
        return None if values is None else [compact(v) for v in values if self.fits(v)]

    def values(self, name: str, limit: int = MAX_FIELD_VALUES) -> list[Any] | None:
        """Every value of a field, or None if there are more than `limit`."""
        schema = self.fields[name].schema
        if (values := list_values(schema, self.schema, limit)) is None:
            return None
        if schema.keys() <= {"enum", "description", "title"}:
            return values
        return list(filter(self._validator.evolve(schema=schema).is_valid, values))

    def longest_answer(self) -> int:
        """Bytes in the longest bounded answer. No tokenizer needs more tokens than that."""
        return longest(self.schema, self.schema)

    def narrowed(self, schemas: Mapping[str, Schema]) -> "Contract":
        """This contract with some fields required and given other, tighter, schemas."""
        definitions = {k: v for k, v in self.schema.items() if k in ("$defs", "definitions")}
        required = [name for name, f in self.fields.items() if f.required or name in schemas]
        properties = self._top["properties"] | dict(schemas)
        return Contract(self._top | definitions | {"properties": properties, "required": required})

    def _field(self, name: str) -> Field:
        schema = self._top["properties"][name]
        options = branches(schema, self.schema)
        return Field(
            name,
            schema if isinstance(schema, dict) else {} if schema else {"enum": []},
            next((o["description"] for o in options if "description" in o), ""),
            tuple(dict.fromkeys(kind for option in options for kind in types_of(option))),
            name in self._top.get("required", ()),
        )
