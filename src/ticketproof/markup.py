"""The words of a ticket that came as HTML, or as a Jira document."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

_WHOLE = r"<(?:!doctype html|html|head|body|meta)\b[^<>]*>"
_OPENS = r"<(?:div|p|table|span|font|br|style|center|section|blockquote|[uo]l|h[1-6])\b[^<>]*>"
_STARTS = re.compile(
    rf"(?:<\?xml[^>]*>\s*|<!--.{{0,2000}}?-->\s*){{0,9}}(?:({_WHOLE})|{_OPENS})", re.I | re.S
)
_ENDS = re.compile(r"(?:</[a-z][\w:]*\s*>|<(?:br|img|hr)\b[^<>]*>|-->)(?:\s|&nbsp;)*\Z", re.I)
# Mail programs may start with bare words, and then give themselves away.
_MAILER = re.compile(r"""<div><br></div>|<(?:div|p|blockquote) [^<>]{0,200}"(?:gmail_|Mso|cite")""")
_QUOTE, _OPENED, _CLOSED = re.compile(r"<(/?)blockquote\b[^<>]*>", re.I), "\ue000", "\ue001"
_CODE = re.compile(r"\[code\](.*)\[/code\]", re.S)  # how ServiceNow marks HTML
_JIRA = re.compile(r'\{\s*(?:"version"\s*:\s*1\s*,\s*)?"type"\s*:\s*"doc"')
_CHIPS = {"inlineCard", "status", "date"}
_INLINE = {"text", "mention", "emoji", *_CHIPS}


def without_markup(text: str) -> str:
    """A text that is markup from end to end becomes its words. Any other stays as typed."""
    if not (words := _words(text)):
        return text if words is None else ""
    return words if _words(words) is None else f"`{words}`"  # pasted markup is not read again


def _words(text: str) -> str | None:
    is_mail = "</" in text and _MAILER.search(text)
    if not (is_mail or text.startswith(("<", "{", "[code]"))):
        return None
    if _JIRA.match(text):
        with suppress(ValueError, RecursionError):
            return _spaced(_of_document(json.loads(text)))
    html = code[1].strip() if (code := _CODE.fullmatch(text)) else text
    start = _STARTS.match(html)
    is_whole = start and (start[1] or _ENDS.search(html[-2000:]))  # a document may have been cut
    if not (is_mail or is_whole):
        return None
    from resiliparse.extract.html2text import extract_plain_text

    page = _QUOTE.sub(lambda tag: f"<div>{_CLOSED if tag[1] else _OPENED}</div>", html)
    words = extract_plain_text(
        page.encode(errors="replace").decode(), alt_texts=False, list_bullets=False
    )
    return "\n".join(_quoted(_spaced(words).split("\n"))).strip()


def _quoted(lines: list[str]) -> Iterator[str]:
    """A blockquote's lines as plain mail writes them, so that they are known for a quote."""
    depth = 0
    for line in lines:
        if line in (_OPENED, _CLOSED):
            depth = depth + 1 if line == _OPENED else max(0, depth - 1)
        else:
            yield f"> {line}".rstrip() if depth else line


def is_document(cell: object) -> bool:
    return isinstance(cell, dict) and cell.get("type") == "doc" and "content" in cell


def _of_document(node: Any) -> str:
    """Atlassian's document format is a tree, whose leaves are text, mentions and links."""
    if not isinstance(node, dict):
        return "".join(map(_of_document, node)) if isinstance(node, list) else ""
    facts = attrs if isinstance(attrs := node.get("attrs"), dict) else {}
    own = node.get("text") or facts.get("text") or facts.get("url") or facts.get("title") or ""
    if str(milliseconds := facts.get("timestamp")).isdecimal() and len(str(milliseconds)) < 15:
        own = datetime.fromtimestamp(int(str(milliseconds)) // 1000, UTC).date()
    if (kind := str(node.get("type"))) in _INLINE:
        return f" {own} " if kind in _CHIPS else str(own)
    inner = f"{own}\n" * bool(own) + _of_document(node.get("content"))
    return inner if inner.endswith("\n") else f"{inner}\n"


def _spaced(text: str) -> str:
    lines = (" ".join(line.split()) for line in text.split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).strip()
