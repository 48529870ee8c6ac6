"""What the start of a compact JSON text shows of its structure."""

import re

_STRING = re.compile(r'"(?:[^"\\]|\\.?)*"?')
_STRING_OR_MARK = re.compile(_STRING.pattern + r"|[][{},]")


def fields_done(text: str) -> int:
    """How many fields the start of a compact object has finished."""
    depth = commas = 0
    for character in _STRING.sub("", text):
        depth += (character in "[{") - (character in "]}")
        commas += character == "," and depth == 1
    return commas


def repeats_key(text: str) -> bool:
    """Whether some object has finished writing a key for the second time."""
    unclosed: list[set[str] | None] = [None]  # an object's keys; None for an array
    previous = ""
    for piece in _STRING_OR_MARK.findall(text):
        if piece in ("{", "["):
            unclosed.append(set() if piece == "{" else None)
        elif piece in ("}", "]"):
            unclosed.pop()
        elif previous in ("{", ",") and (keys := unclosed[-1]) is not None:
            if piece in keys:
                return True
            keys.add(piece)
        previous = piece
    return False
