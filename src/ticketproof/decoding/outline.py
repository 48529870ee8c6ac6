"""Where an unfinished answer stands in its contract, and the rules that no grammar can state."""

import json
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import NamedTuple

from ticketproof import strict
from ticketproof.decoding.bounds import closes
from ticketproof.suite.extent import NUMBER_DIGITS, list_values
from ticketproof.suite.schema import Schema, branches, listed_values, members, types_of

_FEW_VALUES = 1000  # a range of integers up to this size counts as a list
_LONGEST_FRACTION = 40  # bytes; zeros could otherwise go on for ever
_LONGEST_INTEGER = 300


class Place:
    """What the contract allows at one place in an answer."""

    def __init__(self, schemas: list[Schema | bool], root: Schema) -> None:
        self._root = root
        self._options = options = [option for s in schemas for option in branches(s, root)]
        self._enumerated = all(map(_is_enumerated, options))
        self._declared = {key for option in options for key in option.get("properties", ())}
        self._declared |= {
            n for option in options for n in range(len(option.get("prefixItems", ())))
        }
        self._members: dict[object, Place] = {}
        self.is_set = not self._enumerated and any(o.get("uniqueItems") for o in options)

    @cached_property
    def is_listed(self) -> bool:
        few = (list_values(option, self._root, _FEW_VALUES) for option in self._options)
        return self._enumerated or None not in few

    @cached_property
    def has_free_keys(self) -> bool:
        return any(map(self._takes_free_keys, self._options))

    def member(self, key: str | int) -> "Place":
        if self._enumerated:
            return self
        kind = "object" if isinstance(key, str) else "array"
        slot = key if key in self._declared else type(key)  # all other keys are alike
        if slot not in self._members:
            options = [option for option in self._options if kind in types_of(option)]
            declaring = [o for o in options if not closes(o) or key in o["properties"]]
            schemas = [s for o in (declaring or options) for s in members(o, key)]
            self._members[slot] = Place(schemas, self._root)
        return self._members[slot]

    def _takes_free_keys(self, option: Schema) -> bool:
        if "object" not in types_of(option) or _is_enumerated(option):
            return False
        if "patternProperties" in option:
            return True
        names = branches(option.get("propertyNames", True), self._root)
        return not closes(option) and not all(map(_is_enumerated, names))


def _is_enumerated(option: Schema) -> bool:
    return listed_values(option) is not None or types_of(option) == ["null"]


class _Container(NamedTuple):
    place: Place
    is_object: bool
    start: int  # of the key or value that is being written
    done: tuple[bytes, ...] = ()  # the keys so far, or the items
    key: str | None = None  # None while it is being written

    @property
    def wants_key(self) -> bool:
        return self.is_object and self.key is None

    @property
    def taken(self) -> tuple[bytes, ...]:
        """What the key or item that is being written may not be."""
        return self.done if self.wants_key or (not self.is_object and self.place.is_set) else ()

    @property
    def member(self) -> Place:
        return self.place.member(len(self.done) if self.key is None else self.key)


@dataclass(frozen=True)
class Outline:
    """The start of a compact JSON text, which the grammar has accepted so far."""

    top: Place = field(compare=False)
    text: bytes = b""
    unclosed: tuple[_Container, ...] = field(default=(), compare=False)
    in_string: bool = field(default=False, compare=False)
    escaped: bool = field(default=False, compare=False)

    @property
    def is_free(self) -> bool:
        """Whether the text stands at or within a key or value that the contract does not list."""
        if not self.unclosed:
            return False
        inner = self.unclosed[-1]
        return inner.place.has_free_keys if inner.wants_key else not inner.member.is_listed

    @property
    def may_be_stuck(self) -> bool:
        """Whether every way on might break a rule of `after`."""
        for container in self.unclosed:
            written, taken = self.text[container.start :], container.taken
            if any(other.startswith(written) for other in taken):
                return True
            innermost = container is self.unclosed[-1]
            if taken and not (self.in_string and (innermost or self.is_free)):
                return True  # it may be another spelling of one that is taken
        return _significant_digits(self._number) >= NUMBER_DIGITS - 1

    def after(self, piece: bytes) -> "Outline | None":
        """None if `piece` repeats a key or a set's item, or goes past what JSON readers hold."""
        text, unclosed = self.text + piece, list(self.unclosed)
        in_string, escaped = self.in_string, self.escaped
        for end, character in enumerate(piece.decode("latin-1"), len(self.text)):
            if in_string or character == '"':
                in_string ^= character == '"' and not escaped
                escaped = character == "\\" and not escaped
            elif character in "[{":
                place = unclosed[-1].member if unclosed else self.top
                unclosed.append(_Container(place, character == "{", end + 1))
                if len(unclosed) > strict.MAX_DEPTH:
                    return None
            elif character in ":,]}":
                inner = unclosed.pop()
                written = text[inner.start : end]
                if written and not _may_finish(written, inner):
                    return None
                if character in ":,":
                    key = strict.decode(written.decode()) if character == ":" else None
                    done = inner.done if inner.key is not None else (*inner.done, written)
                    unclosed.append(inner._replace(start=end + 1, done=done, key=key))
        outline = Outline(self.top, text, tuple(unclosed), in_string, escaped)
        return outline if not outline._number or _is_held(outline._number, unclosed[-1]) else None

    @property
    def _number(self) -> bytes:
        """The number that is being written, if any."""
        written = self.text[self.unclosed[-1].start :] if self.unclosed else b""
        return written if _is_number(written) else b""


def _may_finish(written: bytes, container: _Container) -> bool:
    if _is_number(written) and not _is_held(written, container):
        return False
    if written == b"-0" and container.member.is_listed:  # a second spelling of 0
        return False
    return all(_value(other) != _value(written) for other in container.taken)


@lru_cache(1024)
def _value(written: bytes) -> object:
    """Equal for two spellings of one value. Numbers are wrapped, since to Python 1 is `true`."""
    return json.loads(written, parse_int=lambda n: (int(n),), parse_float=lambda n: (float(n),))


def _is_number(written: bytes) -> bool:
    return written[:1].isdigit() or written[:1] == b"-"


def _is_held(number: bytes, container: _Container) -> bool:
    """Whether a float holds `number` exactly enough to lie within the bounds that it does."""
    if b"e" in number.lower():
        return False
    if b"." not in number:
        return len(number) <= _LONGEST_INTEGER
    precise = _significant_digits(number) <= NUMBER_DIGITS or container.member.is_listed
    return precise and len(number) <= _LONGEST_FRACTION


def _significant_digits(number: bytes) -> int:
    return len(number.replace(b".", b"").lstrip(b"-0"))
