"""From a request to the tokens of its prompt. Only the template may write control tokens."""

import re
import uuid
from dataclasses import replace
from functools import lru_cache
from typing import Any

from jinja2 import TemplateError
from tokenizers import Tokenizer
from transformers import PreTrainedTokenizerFast

from ticketproof.backends import Request
from ticketproof.decoding.vocabulary import common_length
from ticketproof.errors import TicketproofError
from ticketproof.text import encodable

_SPLINT = uuid.uuid4().hex  # holds a typed control token apart while the template is split
_TEMPLATE_OPTIONS: dict[str, Any] = {
    "enable_thinking": False,
    "strftime_now": lambda _: "",  # a prompt that holds today's date would never repeat
}


class Chat:
    def __init__(self, tokenizer: PreTrainedTokenizerFast) -> None:
        if not tokenizer.chat_template:
            raise TicketproofError(
                f"{tokenizer.name_or_path} has no chat template; use an instruction-tuned model"
            )
        self._tokenizer = tokenizer
        self._whole = whole = tokenizer.backend_tokenizer
        whole.no_truncation()
        whole.no_padding()
        self._plain = Tokenizer(whole.model)  # knows no control token
        self._plain.normalizer, self._plain.pre_tokenizer = whole.normalizer, whole.pre_tokenizer
        self._controls = {t: i for t, i in tokenizer.get_added_vocab().items() if t.strip()}
        pattern = "|".join(map(re.escape, sorted(self._controls, key=len, reverse=True))) or "$^"
        self._control = re.compile(f"({pattern})")
        self._control_start = re.compile(f"(?={pattern}).")
        self._has_system_role = self._keeps_system_prompt()
        self.shared_prefix = lru_cache(8)(self._shared_prefix)

    def render(self, request: Request) -> str:
        return self._render(request).replace(_SPLINT, "")

    def encode(self, request: Request) -> list[int]:
        text = self._render(request)
        if _SPLINT not in text:
            return list(self._whole.encode(text, add_special_tokens=False).ids)
        tokens: list[int] = []
        for piece in self._control.split(text):
            if piece in self._controls:
                tokens.append(self._controls[piece])
            else:
                tokens += self._plain.encode(piece.replace(_SPLINT, "")).ids
        return tokens

    def _shared_prefix(self, request: Request) -> tuple[int, ...]:
        """The tokens before the ticket."""
        one, other = (self.encode(replace(request, text=text)) for text in "a1")
        return tuple(one[: common_length(one, other)])

    def _render(self, request: Request) -> str:
        turns = [text for example in request.examples for text in example] + [request.text]
        system, *turns = (self._as_data(text) for text in [request.system, *turns])
        messages = [
            {"role": "assistant" if index % 2 else "user", "content": text}
            for index, text in enumerate(turns)
        ]
        if self._has_system_role:
            return self._apply([{"role": "system", "content": system}, *messages])
        messages[0]["content"] = f"{system}\n\n{turns[0]}"
        return self._apply(messages)

    def _as_data(self, text: str) -> str:
        return self._control_start.sub(rf"\g<0>{_SPLINT}", encodable(text))

    def _keeps_system_prompt(self) -> bool:
        probe = [{"role": "system", "content": _SPLINT}, {"role": "user", "content": "a"}]
        try:
            return _SPLINT in self._apply(probe)
        except TemplateError:
            return False

    def _apply(self, messages: list[dict[str, str]]) -> str:
        return str(
            self._tokenizer.apply_chat_template(
                messages, tokenize=False, add_generation_prompt=True, **_TEMPLATE_OPTIONS
            )
        )
