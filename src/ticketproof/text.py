"""Showing text that a customer or a model wrote."""

import json


def printable(text: str, keep: str = "") -> str:
    """`text` with control and invisible characters as JSON escapes, so no terminal obeys it."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else _escape(c) for c in text)


def _escape(character: str) -> str:
    return json.dumps(character)[1:-1]


def first_line(message: object) -> str:
    """The gist of a library's error, without the advice and traces that follow it."""
    return str(message).strip().partition("\n")[0]


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which JSON can spell and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
