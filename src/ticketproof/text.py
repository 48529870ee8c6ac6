"""Showing text that a customer or a model wrote, and numbers in words."""

import json
import re
import unicodedata
from collections.abc import Iterable

from ticketproof.markup import without_markup

# What a CI runner obeys when it meets it in a job's log.
_COMMAND = re.compile(
    r"#(?=#(?:vso)?\[)|:(?=:(?:error|warning|notice|debug|(?:end)?group|echo|stop-commands"
    r"|(?:add|remove|set|save)-[a-z]+)(?:::| ))",
    re.IGNORECASE,
)


def printable(text: str, keep: str = "") -> str:
    """`text` with control and invisible characters as JSON escapes, so nothing obeys it."""
    if "##" in text or "::" in text:
        text = _COMMAND.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in keep else _escape(c) for c in text)


def _escape(character: str) -> str:
    return json.dumps(character)[1:-1]


def url_secrets(url: str) -> list[str]:
    """The steps of a URL's path that may be a token: all but plain words and versions."""
    steps = url.partition("://")[2].split("/")[1:]
    return [step for step in steps if not re.fullmatch(r"[a-z]{0,12}|v\d+[a-z]*", step)]


def masked_url(url: str) -> str:
    for secret in sorted(url_secrets(url), key=len, reverse=True):
        url = re.sub(rf"(?<=[^/]/){re.escape(secret)}(?=/|$)", "***", url)
    return url


def first_line(message: object) -> str:
    """The gist of a library's error, without the advice and traces that follow it."""
    return str(message).strip().partition("\n")[0]


def encodable(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, which JSON can spell and UTF-8 cannot."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def percent(share: float) -> str:
    """Only all is 100% and only none is 0%, however many tickets there are."""
    if 0 < share < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.2f} s" if seconds < 10 else f"{seconds:,.0f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.1 else f"{seconds * 1000:.2f} ms"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(items: Iterable[str], most: int = 10) -> str:
    """The first few, and how many more there are."""
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(item[:200] for item in listed[:most]) + more


def p_value(p: float) -> str:
    if p < 0.001:
        return "p < 0.001"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… [{len(text):,} characters in all]"


def tidied(text: str) -> str:
    """A ticket as every mode sees it, whether it is measured or served, and on any system."""
    text = unicodedata.normalize("NFC", without_markup(text.strip())).replace("\xa0", " ").strip()
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text
