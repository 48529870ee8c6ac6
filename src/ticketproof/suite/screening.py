"""A yes or a no for a value, many times sooner than jsonschema gives it.

Only the commonest keywords are decided here. A subschema with any other is left to the
validator, which also explains every no, and against which this is tested.
"""

import operator
from collections.abc import Callable
from functools import cache
from typing import Any

from jsonschema.protocols import Validator

from ticketproof.suite.schema import ANNOTATIONS, Schema, follow, types_of

Test = Callable[[Any], bool]

_KINDS: dict[str, list[type]] = {"null": [type(None)], "boolean": [bool], "integer": [int]}
_KINDS |= {"number": [int, float], "string": [str], "array": [list], "object": [dict]}
_NUMBER_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_SIZE_BOUNDS = {
    "minLength": (str, operator.ge),
    "maxLength": (str, operator.le),
    "minItems": (list, operator.ge),
    "maxItems": (list, operator.le),
}


def make_screen(root: Schema, validator: Validator) -> Test:
    @cache
    def referenced(reference: str) -> Test:  # built on first use, since it may refer to itself
        return screen(follow(reference, root))

    def screen(schema: Schema | bool) -> Test:
        if isinstance(schema, bool):
            return lambda _: schema
        found = [keyword_test(keyword, schema) for keyword in schema if keyword not in ANNOTATIONS]
        tests = [test for test in found if test]
        if len(tests) < len(found):
            bare = {keyword: rule for keyword, rule in schema.items() if keyword != "$schema"}
            return validator.evolve(schema=bare).is_valid
        return _all_of(tests)

    def keyword_test(keyword: str, schema: Schema) -> Test | None:
        rule = schema[keyword]
        match keyword:
            case "$ref":
                return lambda value: referenced(rule)(value)
            case "anyOf":
                options = [screen(option) for option in rule]
                return lambda value: any(option(value) for option in options)
            case "items":
                item = screen(rule)
                return lambda value: not isinstance(value, list) or all(map(item, value))
            case "properties":
                return _all_of([_member(name, screen(rule[name])) for name in rule])
            case "additionalProperties" if rule is False:
                known = set(schema.get("properties", ()))
                return lambda value: not isinstance(value, dict) or known.issuperset(value)
        return _leaf_test(keyword, rule)

    return screen(root)


def _leaf_test(keyword: str, rule: Any) -> Test | None:
    if keyword == "type":
        kinds = {kind for name in types_of({"type": rule}) for kind in _KINDS[name]}
        return lambda value: type(value) in kinds
    if keyword == "enum" and all(isinstance(listed, str | None) for listed in rule):
        values = set(rule)
        return lambda value: (value is None or type(value) is str) and value in values
    if keyword == "required":
        needed = set(rule)
        return lambda value: not isinstance(value, dict) or value.keys() >= needed
    if within := _NUMBER_BOUNDS.get(keyword):
        return lambda value: type(value) not in (int, float) or within(value, rule)
    if keyword in _SIZE_BOUNDS:
        sized, holds = _SIZE_BOUNDS[keyword]
        return lambda value: not isinstance(value, sized) or holds(len(value), rule)
    return None


def _member(name: str, test: Test) -> Test:
    return lambda value: not isinstance(value, dict) or name not in value or test(value[name])


def _all_of(tests: list[Test]) -> Test:
    """Nested pairs run faster than `all` over a generator, and halving keeps them shallow."""
    if len(tests) < 2:
        return tests[0] if tests else lambda _: True
    middle = len(tests) // 2
    first, second = _all_of(tests[:middle]), _all_of(tests[middle:])
    return lambda value: first(value) and second(value)
