"""The customer's own words: a ticket without its quoted replies and its signature.

Each rule wants firm evidence, since words that are cut by mistake are lost to the classifier.
"""

import re
from collections.abc import Iterable

_STARTS = "On|Le|Am|El|Il|Op|Em|Den"
_WROTE = r"wrote|a écrit|escribió|ha scritto|escreveu|(?:schrieb|schreef|skrev)[^:\n]{0,80}"
_ATTRIBUTION = re.compile(  # a mail program may have wrapped it
    rf"\b(?:{_STARTS}) (?P<when>(?:(?!\n\n|\b(?:{_STARTS}) ).){{1,160}}?)"
    rf"\s(?:{_WROTE}) ?:(?= *[\n>]| *\Z)",
    re.DOTALL,
)
_STAMP = re.compile(r"@|\d:\d\d|\b\d{4}\b|^(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*,")
_QUOTED = re.compile(r"^ *>(?! ?[\d$€£]).*\n?", re.MULTILINE)
_RULE = (
    r"-{2,20} ?(?:Original Message|Forwarded message|Message d'origine|Message transféré"
    r"|Ursprüngliche Nachricht|Weitergeleitete Nachricht|Mensaje original) ?-{2,20}"
    r"|Begin forwarded message:|##- .{0,80} -##"
)
_HEADER = r"\*?(?:{})\*? ?:.*(?:\n|\Z)"
_FROM = _HEADER.format("From|De|Von|Van|Da")
_WHEN = _HEADER.format("Sent|Date|Envoyé|Gesendet|Datum|Enviado|Fecha|Verzonden|Inviato")
_ABOUT = _HEADER.format("Subject|Objet|Betreff|Asunto|Onderwerp|Oggetto")
_OTHER = _HEADER.format("To|Cc|Reply-To|À|An|Para|Aan|A")
_HEADERS = rf"{_FROM}(?=(?:.*\n){{0,4}}{_ABOUT})(?:{_WHEN}|{_ABOUT}|{_OTHER}){{2,6}}"
_EARLIER = re.compile(
    rf"^ {{0,8}}(?:(?:{_RULE})\s{{0,20}}(?:{_HEADERS})?|(?:_{{10,80}}\n)?{_HEADERS})",
    re.MULTILINE | re.IGNORECASE,
)
_COVER_NOTE = re.compile(
    r"^\W{0,4}(?:(?:fwd?|tr|wg) ?:.*|fyi|(?:please )?see below)\W{0,4}$", re.M | re.I
)

_FAREWELL = (
    r"(?:(?:best|kind|warm|many|with) )?(?:regards|wishes|thanks)|thank you|best|cheers"
    r"|(?:yours )?(?:sincerely|faithfully)|(?:bien )?cordialement|saludos|--|—"
    r"|(?:mit freundlichen|viele|beste) grü(?:ß|ss)en?|met vriendelijke groet"
)
_NAME = r"[A-ZÀ-Þ][\w'’.-]{0,30}"
_SIGNATURE = re.compile(
    rf"^(?:-- $|(?i:{_FAREWELL})[,.!]? {{0,4}}\n{{1,2}}"
    rf"{_NAME}(?: {_NAME}){{0,3}} {{0,4}}(?:$|[,|]))",
    re.MULTILINE,
)
_DEVICE = re.compile(
    r"^(?:Sent from my|Envoyé de mon|Get Outlook for)(?: \w+){1,3}\.?$", re.MULTILINE
)
_POSTSCRIPT = re.compile(r"^P\.? ?S\b.*(?:\n.+)*", re.MULTILINE | re.IGNORECASE)
_DEPTH = 5  # of forwards within forwards
_NEXT = "and so on"
_NEW_MESSAGE = "\n\f\n"  # an empty line that ends a signature or an earlier message


def joined(messages: Iterable[str]) -> str:
    """One text, in which a signature in one column does not hide the next column."""
    text = last = ""
    for message in messages:
        hides = "\n" in last and not own_words(f"- -\n\n{last}\n\n{_NEXT}").endswith(_NEXT)
        text += (_NEW_MESSAGE if hides else "\n\n") * bool(text) + (last := message)
    return text


def own_words(text: str, depth: int = _DEPTH) -> str:
    """With nothing above it, a forwarded or quoted message is what the customer has to say."""
    if "\n" not in text and ">" not in text:
        return text
    if _NEW_MESSAGE in text:
        return "\n\n".join(own_words(part, depth) for part in text.split(_NEW_MESSAGE))
    own, earlier = _without_earlier(text)
    own = _without_signature(_QUOTED.sub("", own)).strip()
    if _COVER_NOTE.sub("", own).strip() or not depth:
        return own or text
    inner = re.sub(r"(?m)^ *> ?", "", earlier or text).strip()
    return own_words(inner, depth - 1) if inner and inner != text else text


def _without_earlier(text: str) -> tuple[str, str]:
    """What stands before an earlier message or between its quoted lines, and that message."""
    earlier = ""
    if found := _EARLIER.search(text):
        text, earlier = text[: found.start()], text[found.end() :]
    own, done = "", 0
    for found in _ATTRIBUTION.finditer(text):
        rest = text[found.end() :]
        if rest.lstrip().startswith(">"):
            own, done = f"{own}{text[done : found.start()]}\n", found.end()
            earlier = earlier or rest
        elif _STAMP.search(found["when"]):
            return own + text[done : found.start()], rest
    return own + text[done:], earlier


def _without_signature(text: str) -> str:
    text = _DEVICE.sub("", text)
    for found in _SIGNATURE.finditer(text):
        if len(text[: found.start()].split()) > 1:  # more than a greeting
            return "\n".join([text[: found.start()], *_POSTSCRIPT.findall(text, found.end())])
    return text
