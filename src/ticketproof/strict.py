"""The strict decoder: our one definition of "JSON-valid"."""

import json
import math
from typing import Any

MAX_DEPTH = 64
MAX_DIGITS = 4300  # Python's own limit for integers
_TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


def decode(text: str) -> Any:
    """The value of `text`, or `ValueError`. Nothing is repaired."""
    return _decode(text, _DECODER)


def decode_export(text: str) -> Any:
    """The same with NaN and Infinity, which Python and pandas write."""
    return _decode(text, _WITH_NAN)


def _decode(text: str, decoder: json.JSONDecoder) -> Any:
    try:
        value = decoder.decode(text)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(value)
    return value


def compact(value: object) -> str:
    """The canonical spelling: no whitespace, and characters rather than `\\u` escapes."""
    return _ENCODER.encode(value)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"duplicate key {compact(key)}")
            seen.add(key)
    return value


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _integer(text: str) -> int:
    if len(text) > MAX_DIGITS:
        raise ValueError(f"an integer has more than {MAX_DIGITS} digits")
    return int(text)


def _check_depth(value: object) -> None:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            if isinstance(parent, dict | list)
            for child in (parent.values() if isinstance(parent, dict) else parent)
        ]
    if any(isinstance(child, dict | list) for child in level):
        raise ValueError(_TOO_DEEP)


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object, parse_constant=_finite, parse_float=_finite, parse_int=_integer
)
_WITH_NAN = json.JSONDecoder(object_pairs_hook=_object, parse_int=_integer)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
