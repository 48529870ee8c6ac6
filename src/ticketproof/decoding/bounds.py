"""The schema that generation follows: the user's, in terms that llguidance enforces exactly.

Left alone, llguidance lets a model add keys, write numbers without end and invent a 29th of
February. The validator still judges by the schema as written.
"""

import math
import re
from collections.abc import Iterator
from itertools import permutations, product
from typing import Any

from llguidance import LLMatcher

from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.suite.drafts import PATTERN_PIECE
from ticketproof.suite.extent import LARGEST_NUMBER, list_values
from ticketproof.suite.schema import (
    ASSERTIONS,
    Schema,
    branches,
    follow,
    listed_values,
    map_children,
    members,
    types_of,
    walk,
)
from ticketproof.suite.validator import Validator
from ticketproof.text import first_line

_LARGEST_BOUND = 10**18  # llguidance counts in 64 bits
_COMBINATIONS = {"$ref", "allOf", "anyOf", "oneOf"}
_STRUCTURE = {"items", "prefixItems", "properties", "additionalProperties", "patternProperties"}
_STRUCTURE |= _COMBINATIONS - {"oneOf"}

_LEAP_YEAR = r"(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
_DAY = r"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = rf"((\d\d\d[1-9]|\d\d[1-9]0|\d[1-9]00|[1-9]000)-{_DAY}|{_LEAP_YEAR}-02-29)"
_TIME = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?([zZ]|[+-]([01]\d|2[0-3]):[0-5]\d)"
_ALNUM, _LDH = "[a-zA-Z0-9]", "[a-zA-Z0-9-]"
# A label of a host's name. Hyphens in its third and fourth places would announce Punycode.
_LABEL = f"{_ALNUM}(({_LDH}{{0,2}}|{_LDH}({_ALNUM}{_LDH}|-{_ALNUM}){_LDH}{{0,58}}){_ALNUM})?"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
_URI_PART = r"([\w.~!$&'()*+,;=@/?-]|%[0-9a-fA-F]{2})"
_HEX = "[0-9a-fA-F]"
_UUID = "^H{{8}}-H{{4}}-{}H{{3}}-{}H{{3}}-H{{12}}$".replace("H", _HEX)  # version, variant
_POINTER = r"(/([^/~]|~[01])*)*"
# For each format that the validator checks: llguidance's, narrowed where it allows too much.
_FORMATS: dict[str, Schema] = {
    "date": {"pattern": f"^{_DATE}$"},
    "time": {"pattern": f"^{_TIME}$"},
    "date-time": {"pattern": f"^{_DATE}[tT]{_TIME}$"},
    "uuid": {"pattern": _UUID.format(_HEX, _HEX)},
    "email": {"format": "email", "pattern": f"^[^@]{{1,64}}@{_HOST}$", "maxLength": 254},
    "hostname": {"pattern": f"^{_HOST}$", "maxLength": 253},
    "json-pointer": {"pattern": f"^{_POINTER}$"},
    "relative-json-pointer": {"pattern": rf"^(0|[1-9]\d*)(#|{_POINTER})$"},
    "uri-reference": {
        "anyOf": [{"format": "uri"}, {"pattern": rf"^(/?([\w.~-]{_URI_PART}*)?)(#{_URI_PART}*)?$"}]
    },
}
_FORMATS |= {name: {"format": name} for name in ("duration", "ipv4", "ipv6", "uri")}
_FORMATS |= {name: {"format": name} for name in ("regex", "uri-template")}  # llguidance refuses
# Pydantic's, which the application checks although the validator does not.
_FORMATS |= {f"uuid{n}": {"pattern": _UUID.format(n, "[89abAB]")} for n in range(1, 9)}
_FORMATS |= {"idn-email": _FORMATS["email"], "idn-hostname": _FORMATS["hostname"]}
_FORMATS |= {"iri": _FORMATS["uri"], "iri-reference": _FORMATS["uri-reference"]}

_ZODS_LOOK_AHEADS = r"(?!\.)(?!.*\.\.)"  # in its pattern for an address
_SPACES = r"\t-\r\p{Zs}\u2028\u2029\ufeff"
_IN_CLASS = {r"\s": f"[{_SPACES}]", r"\S": f"[^{_SPACES}]", "[": r"\[", "&": r"\&", "~": r"\~"}
_PIECES = {".": r"[^\n\r\u2028\u2029]", "[^]": "(?s:.)", "[]": r"[^\s\S]"} | _IN_CLASS


def compile_grammar(root: Schema) -> str:
    """llguidance's grammar, or an error that names the keyword which it cannot enforce."""
    try:
        return _compile(root, root)
    except ValueError as error:
        cause = next(_culprits(root), f"the schema: {error}")
        raise TicketproofError(f"the grammar cannot enforce {cause}") from None
    except RecursionError:
        raise TicketproofError("the grammar cannot enforce the schema: it has no end") from None


def closes(branch: Schema) -> bool:
    """Whether generation keeps an object to the keys that it declares."""
    return bool(branch.get("properties"))


def _compile(schema: Schema, root: Schema) -> str:
    # `\/` is never canonical, and llguidance keeps `\u` for control characters.
    grammar = LLMatcher.grammar_from_json_schema(
        compact(_Bounds(root).whole(schema)),
        overrides={"whitespace_flexible": False, "json_allowed_escapes": '"\\bfnrtu'},
    )
    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar)
    if failed or messages:
        cause = re.search(r"^error: (.*)", messages[0], re.M)  # of a pattern, below a picture of it
        raise ValueError(cause[1] if cause else first_line(messages[0]))
    return grammar


def _culprits(root: Schema) -> Iterator[str]:
    """Keywords that fail when tried alone, the innermost first. llguidance does not say where."""
    for path, part in reversed(list(walk(root))):
        for keyword in (k for k in part if k in ASSERTIONS and k not in _STRUCTURE):
            alone = (
                part
                if keyword in ("uniqueItems", "oneOf", "propertyNames")
                else {keyword: part[keyword]}
            )
            try:
                _compile(alone, root)
            except ValueError as error:
                if not all(map(listed_values, branches(part, root))):
                    yield f"{keyword} at {path}: {error}"


class _Bounds:
    """Rewrites each subschema as a plain list of alternatives, each closed and bounded."""

    def __init__(self, root: Schema) -> None:
        self._root = root
        self._names: dict[str, str] = {}
        self._definitions: dict[str, Schema | bool] = {}

    def whole(self, schema: Schema) -> Schema:
        return {"anyOf": [self._value(schema)], "$defs": self._definitions}

    def _value(self, schema: Schema | bool, _: str = "") -> Schema | bool:
        if isinstance(schema, bool) or not schema.keys() & _COMBINATIONS:
            return self._alternatives(schema)
        if (spelling := compact(schema)) not in self._names:  # named, since it may hold itself
            name = self._names[spelling] = str(len(self._names))
            self._definitions[name] = self._alternatives(schema)
        name = self._names[spelling]
        return self._definitions.get(name, True) and {"$ref": f"#/$defs/{name}"}

    def _alternatives(self, schema: Schema | bool) -> Schema | bool:
        if isinstance(schema, bool):
            return schema
        options = branches(schema, self._root)
        found = [self._open(option) for option in options if listed_values(option) is None]
        if found:
            self._check_exclusive(schema)
        if values := self._listed(schema, options):
            found.append({"enum": values})
        return found[0] if len(found) == 1 else bool(found) and {"anyOf": found}

    def _listed(self, schema: Schema | bool, options: list[Schema]) -> list[Any]:
        """The validator judges listed values, so any keyword may stand beside them."""
        values = [value for option in options for value in listed_values(option) or ()]
        values = list(filter(Validator(schema, self._root).fits, values)) if values else []
        if long := [value for value in values if type(value) is int and abs(value) > 2**53]:
            raise ValueError(f"{long[0]} has more digits than llguidance holds")
        return values

    def _open(self, branch: Schema) -> Schema:
        kinds = set(types_of(branch))
        own = {keyword: rule for keyword, rule in _tagged(branch).items() if keyword in ASSERTIONS}
        also = own.pop("allOf", [])
        if own.get("uniqueItems") and "array" in kinds and "prefixItems" not in own:
            fewest = own.get("minItems", 0)
            values = list_values(own.get("items", True), self._root, fewest)
            if values is not None and len(values) < fewest:
                raise ValueError("there are fewer values than minItems")
        if "object" in kinds:
            own = self._keyed(own)
        if {"integer", "number"} & kinds and "type" in own:
            own = _within_digits(own)
        parts = [_in_its_terms(map_children(part, self._value)) for part in (own, *also)]
        return {"allOf": parts} if also else parts[0]

    def _keyed(self, branch: Schema) -> Schema:
        """An object with its keys stated by `properties` and `patternProperties` alone."""
        new = branch | {"type": branch.get("type", "object")} if closes(branch) else dict(branch)
        names = new.pop("propertyNames", True)
        declared = dict.fromkeys([*branch.get("properties", ()), *branch.get("required", ())])
        fits = Validator(names, self._root).fits
        new["properties"] = {name: fits(name) and members(branch, name)[-1] for name in declared}
        pattern = (
            self._key_pattern(names) if "patternProperties" in new or not closes(branch) else None
        )
        if pattern and "patternProperties" in new:
            raise ValueError("it stands beside patternProperties")
        if pattern:
            new["patternProperties"] = {pattern: new.get("additionalProperties", True)}
        if pattern or closes(branch):
            new["additionalProperties"] = False
        return new

    def _key_pattern(self, names: Schema | bool) -> str | None:
        """What `propertyNames` allows, or None for any key."""
        options = branches(names, self._root)
        if all(listed_values(option) is not None for option in options):
            words = [word for word in self._listed(names, options) if isinstance(word, str)]
            escaped = (re.sub(r"[\\^$.|?*+()[\]{}]", r"\\\g<0>", word) for word in words)
            return f"^({'|'.join(escaped)})$" if words else r"^[^\s\S]$"
        rules = {k: rule for k, rule in options[0].items() if k in ASSERTIONS - {"type"}}
        rules |= _FORMATS.get(rules.pop("format", ""), {})
        if len(options) == 1 and rules.keys() <= {"pattern"}:
            return rules.get("pattern")
        if len(options) == 1 and rules.keys() <= {"minLength", "maxLength"}:
            return f"^[^]{{{rules.get('minLength', 0)},{rules.get('maxLength', '')}}}$"
        raise ValueError("keys may have a list, a pattern or a length, and only one of them")

    def _check_exclusive(self, schema: Schema | bool) -> None:
        """A `oneOf` is generated as an `anyOf`, so no value of one option may fit another."""
        if isinstance(schema, bool):
            return
        if "$ref" in schema:
            self._check_exclusive(follow(schema["$ref"], self._root))
        for keyword in ("allOf", "anyOf", "oneOf"):
            for part in schema.get(keyword, ()):
                self._check_exclusive(part)
        around = {keyword: rule for keyword, rule in schema.items() if keyword != "oneOf"}
        options = [branches({"allOf": [o, around]}, self._root) for o in schema.get("oneOf", ())]
        for one in (option for option in options if any(listed_values(b) is None for b in option)):
            for other in (option for option in options if option is not one):
                if not all(self._are_apart(_tagged(a), b) for a, b in product(one, other)):
                    raise ValueError("its alternatives may overlap; anyOf allows that")

    def _are_apart(self, written: Schema, other: Schema) -> bool:
        """Whether nothing that is generated for `written` can fit `other`."""
        for listed, beside in permutations([written, other]):
            if (values := listed_values(listed)) is not None:
                return not any(map(Validator(beside, self._root).fits, values))
        ours, theirs = (
            {t.replace("integer", "number") for t in types_of(b)} for b in (written, other)
        )
        if "type" not in other:
            theirs = ours
        if (shared := ours & theirs) != {"object"}:
            return not shared
        closed = closes(written) and "patternProperties" not in written
        known = {*written.get("properties", ()), *written.get("required", ())}
        if closed and not known.issuperset(other.get("required", ())):
            return True
        return any(
            all(
                self._are_apart(a, b)
                for a in branches({"anyOf": members(written, name)}, self._root)
                for b in branches({"anyOf": members(other, name)}, self._root)
            )
            for name in dict.fromkeys([*written.get("required", ()), *other.get("required", ())])
        )


def _tagged(branch: Schema) -> Schema:
    """An option of a discriminated union always has its tag, even one with a default."""
    match branch.get("discriminator"):
        case {"propertyName": str(tag)} if tag not in branch.get("required", ()):
            return branch | {"required": [*branch.get("required", ()), tag]}
    return branch


def _in_its_terms(part: Schema) -> Schema:
    """Sets are left to the outline, and a format that the validator ignores is an annotation."""
    new = {k: rule for k, rule in part.items() if k not in ("uniqueItems", "format")}
    if "pattern" in new:
        implied = _ZODS_LOOK_AHEADS * (part.get("format") == "email")
        new["pattern"] = _rust_pattern(new["pattern"].replace(implied, "", 1))
    if "patternProperties" in new:
        patterns = new["patternProperties"].items()
        new["patternProperties"] = {_rust_pattern(pattern): rule for pattern, rule in patterns}
    if known := _FORMATS.get(part.get("format", "")):
        new["allOf"] = [known]
    return new


def _within_digits(branch: Schema) -> Schema:
    """With a bound at each end. llguidance reads bounds as floats, so they are rounded inwards."""
    new = dict(branch)
    stated = [abs(rule) for keyword, rule in branch.items() if keyword.endswith("imum")]
    widest = max([LARGEST_NUMBER, *(10 * bound for bound in stated if bound < _LARGEST_BOUND)])
    for end, sign in (("Minimum", -1), ("Maximum", 1)):
        bound = sign * min(sign * branch.get(end.lower(), sign * widest), _LARGEST_BOUND)
        new[end.lower()] = (
            bound if float(bound) == bound else math.nextafter(bound, -sign * math.inf)
        )
        if sign * branch.get(f"exclusive{end}", 0) > _LARGEST_BOUND:
            del new[f"exclusive{end}"]
    return new


def _rust_pattern(pattern: str) -> str:
    """llguidance reads a pattern as Rust does, which differs from ECMA-262 in a few places."""

    def rewrite(piece: str) -> str:
        if piece in _PIECES or not piece.startswith("["):
            return _PIECES.get(piece, piece)
        inside = re.sub(r"\\.|.", lambda m: _IN_CLASS.get(m[0], m[0]), piece[1:], flags=re.S)
        # Given every control character, llguidance 1.9 allows every escape, `\"` and `\\` too.
        return rf"[[{inside}--\x00]"

    return "".join(map(rewrite, PATTERN_PIECE.findall(pattern)))
