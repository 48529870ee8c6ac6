"""How much a schema admits: its values when they are few, and its longest spelling."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

from ticketproof.strict import compact
from ticketproof.suite.schema import Schema, branches, listed_values, types_of

# Generation stops at 15 digits, which every JSON reader holds exactly.
NUMBER_DIGITS = 15
LARGEST_NUMBER = 10**NUMBER_DIGITS - 1
_MAX_NESTING = 8  # recursive schemas have no end
_LARGEST_SET = 1000
_ABSENT = object()


class _TooMany(Exception):
    pass


def list_values(schema: Schema | bool, root: Schema, limit: int) -> list[Any] | None:
    """Candidates for every value of `schema`, or None if there are more than `limit`."""
    try:
        return _values(schema, root, limit, _MAX_NESTING)
    except _TooMany:
        return None


def longest(schema: Schema, root: Schema) -> int:
    """Bytes in the longest compact value, counting an unbounded part at its shortest."""
    known: dict[tuple[str, int], int] = {}  # a schema that holds itself is met again and again

    def measure(schema: Schema | bool, nesting: int) -> int:
        if nesting and (key := (compact(schema), nesting)) not in known:
            sizes, inner = [0], partial(measure, nesting=nesting - 1)
            for branch in branches(schema, root):
                if (values := listed_values(branch)) is not None:
                    sizes += [len(compact(value).encode(errors="replace")) for value in values]
                else:
                    sizes += [_longest_of(kind, branch, root, inner) for kind in types_of(branch)]
            known[key] = max(sizes)
        return nesting and known[key]

    return measure(schema, _MAX_NESTING)


def integer_range(branch: Schema) -> tuple[float, float]:
    lows = [-math.inf, branch.get("minimum", -math.inf)]
    highs = [math.inf, branch.get("maximum", math.inf)]
    if "exclusiveMinimum" in branch:
        lows.append(math.floor(branch["exclusiveMinimum"]) + 1)
    if "exclusiveMaximum" in branch:
        highs.append(math.ceil(branch["exclusiveMaximum"]) - 1)
    return max(lows), min(highs)


def _values(schema: Schema | bool, root: Schema, limit: int, nesting: int) -> list[Any]:
    if not nesting:
        raise _TooMany
    found: list[Any] = []
    for branch in branches(schema, root):
        if (values := listed_values(branch)) is not None:
            found += values
        else:
            for kind in types_of(branch):
                found += _values_of(kind, branch, root, limit, nesting - 1)
    if len(found) > limit:
        raise _TooMany
    return list({compact(value): value for value in found}.values())


def _values_of(kind: str, branch: Schema, root: Schema, limit: int, nesting: int) -> list[Any]:
    if kind == "null":
        return [None]
    if kind == "boolean":
        return [True, False]
    if kind == "integer":
        low, high = integer_range(branch)
        if high - low < limit:
            return list(range(math.ceil(low), math.floor(high) + 1))
    if kind == "object" and (properties := branch.get("properties")):
        columns = [
            _values(child, root, limit, nesting)
            + [_ABSENT] * (name not in branch.get("required", ()))
            for name, child in properties.items()
        ]
        if math.prod(map(len, columns)) <= limit:
            return [
                {name: v for name, v in zip(properties, row, strict=True) if v is not _ABSENT}
                for row in itertools.product(*columns)
            ]
    raise _TooMany


def _longest_of(
    kind: str, branch: Schema, root: Schema, measure: Callable[[Schema | bool], int]
) -> int:
    if kind == "object":
        return 1 + sum(
            len(compact(name).encode(errors="replace")) + 2 + measure(child)
            for name, child in branch.get("properties", {}).items()
        )
    if kind == "array":
        items = branch.get("items", False)
        count: int = branch.get("maxItems") or branch.get("minItems", 0)
        if branch.get("uniqueItems") and "maxItems" not in branch:
            count = len(list_values(items, root, _LARGEST_SET) or ()) or count
        first = sum(1 + measure(item) for item in branch.get("prefixItems", ()))
        return 2 + first + count * (1 + measure(items))
    if kind == "string":
        characters: int = branch.get("maxLength") or branch.get("minLength", 0)
        return 2 + 4 * characters
    if kind == "integer":
        return max(
            NUMBER_DIGITS + 1 if abs(n) == math.inf else len(str(n)) for n in integer_range(branch)
        )
    return {"number": 2 * NUMBER_DIGITS + 2, "boolean": 5, "null": 4}[kind]
