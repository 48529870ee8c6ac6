"""The schema that generation follows: the user's, closed and bounded.

Left alone, llguidance lets a model add keys and write numbers without end. The validator
still judges by the schema as written.
"""

from collections.abc import Iterator
from copy import deepcopy

from llguidance import LLMatcher

from ticketproof.errors import TicketproofError
from ticketproof.strict import compact
from ticketproof.suite.extent import LARGEST_NUMBER
from ticketproof.suite.schema import ANNOTATIONS, Schema, branches, listed_values, types_of, walk
from ticketproof.text import first_line

_STRUCTURE = {"$ref", "allOf", "anyOf", "oneOf", "items", "prefixItems", "properties"}
_STRUCTURE |= {"additionalProperties", "patternProperties"}
_COMBINATIONS = {"$ref", "allOf", "anyOf", "oneOf"}
_DEFINITIONS = {"$defs", "definitions"}


def compile_grammar(schema: Schema) -> str:
    """llguidance's grammar, or an error that names the keyword which it cannot enforce."""
    grammar = _grammar(_bounded(schema))
    if problem := _problem(grammar):
        place = next(_culprits(schema), "the schema")
        raise TicketproofError(f"the grammar cannot enforce {place}: {problem}")
    return grammar


def _bounded(schema: Schema) -> Schema:
    bounded = deepcopy(schema)
    for _, part in list(walk(bounded)):
        if _combines(part):
            _merge_objects(part, schema)
    for path, part in walk(bounded):
        part.pop("x-guidance", None)
        if part.get("uniqueItems") is False:
            del part["uniqueItems"]
        # Closing one part of a combination would forbid the keys of the others.
        combined = "/allOf/" in path or part.keys() & _COMBINATIONS
        declared = set(part.get("properties", ()))
        if declared and declared.issuperset(part.get("required", ())) and not combined:
            part["additionalProperties"] = False
        if "type" in part and {"integer", "number"} & set(types_of(part)):
            _bound_number(part)
    return bounded


def _combines(part: Schema) -> bool:
    """Whether several subschemas may each declare some of an object's keys."""
    pieces = len(part.get("allOf", ())) + len(part.keys() & (_COMBINATIONS - {"allOf"}))
    return pieces + ("properties" in part) > 1


def _merge_objects(part: Schema, root: Schema) -> None:
    """Write an object that is declared in pieces as one, so that it can be closed."""
    own = {keyword: rule for keyword, rule in part.items() if keyword not in _DEFINITIONS}
    options = deepcopy(branches(own, root))
    if options and all("properties" in option for option in options):
        for keyword in own:
            del part[keyword]
        part |= (
            options[0] if len(options) == 1 else {"oneOf" if "oneOf" in own else "anyOf": options}
        )


def _bound_number(part: Schema) -> None:
    if listed_values(part) is not None:
        return
    stated = [part[k] for k in part if k.lower().endswith(("minimum", "maximum"))]
    if all(abs(bound) < LARGEST_NUMBER for bound in stated):
        if not part.keys() & {"minimum", "exclusiveMinimum"}:
            part["minimum"] = -LARGEST_NUMBER
        if not part.keys() & {"maximum", "exclusiveMaximum"}:
            part["maximum"] = LARGEST_NUMBER


def _grammar(schema: Schema) -> str:
    # `\/` is never canonical, and llguidance keeps `\u` for control characters.
    return LLMatcher.grammar_from_json_schema(
        compact(schema),
        overrides={"whitespace_flexible": False, "json_allowed_escapes": '"\\bfnrtu'},
    )


def _problem(grammar: str) -> str | None:
    failed, messages = LLMatcher.validate_grammar_with_warnings(grammar)
    return first_line(messages[0]) if failed or messages else None


def _culprits(schema: Schema) -> Iterator[str]:
    """Keywords that fail when tried alone; llguidance does not say where they are."""
    for path, part in walk(schema):
        for keyword in part:
            alone = {keyword: part[keyword]}
            if keyword not in ANNOTATIONS | _STRUCTURE and _problem(_grammar(_bounded(alone))):
                yield f"{keyword} at {path}"
    for path, part in walk(schema):
        if "oneOf" in part:
            yield f"oneOf at {path} (its alternatives may overlap; anyOf allows that)"
