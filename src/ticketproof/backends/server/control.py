"""Keeping a control token that is typed in a ticket from acting as one.

A server tokenizes the whole rendered chat, so `<|im_end|>` in a ticket would end its turn.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import replace

from ticketproof.backends.base import Request

_BRACKETED = re.compile(r"<[^\s<>\[\]]{1,80}>|\[[^\s<>\[\]]{1,80}\]")
_WELL_KNOWN = re.compile(
    r"""
      <[|｜].*> | <.*[|｜]>
    | </?( s | bos | eos | unk | pad | sop | think | tool_call | tool_response
         | (start|end)_of_\w+ | (extra_id|SPECIAL)_\d+ | seed:\w+ )>
    | \[/?( INST | SYSTEM_PROMPT | AVAILABLE_TOOLS | TOOL_[A-Z]+ | THINK | gMASK )\]
    """,
    re.VERBOSE,
)


def defuse(
    request: Request, whole_tokens: Callable[[list[str]], Collection[str]]
) -> tuple[Request, tuple[str, ...]]:
    """`request` with a space inside each control token, and the note that says so.

    `whole_tokens` picks the words that the model's own tokenizer reads as one token.
    """
    texts = [request.text, *(text for example in request.examples for text in example)]
    words = sorted({word for text in texts for word in _BRACKETED.findall(text)})
    control = set(filter(_WELL_KNOWN.fullmatch, words))
    if doubtful := [word for word in words if word not in control and re.search(r"\w", word)]:
        control.update(whole_tokens(doubtful))
    if not control:
        return request, ()

    def split(text: str) -> str:
        return _BRACKETED.sub(lambda m: f"{m[0][0]} {m[0][1:]}" if m[0] in control else m[0], text)

    examples = tuple((split(text), split(answer)) for text, answer in request.examples)
    note = f"control tokens were defused with a space: {' '.join(sorted(control)[:5])}"
    return replace(request, text=split(request.text), examples=examples), (note,)
