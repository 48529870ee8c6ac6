"""One OpenAI-compatible server: what it serves, and one attempt at an answer."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ticketproof.answer import Answer
from ticketproof.backends.base import Request
from ticketproof.backends.server.chat import NOT_ENFORCED, count, read_reply, write_body
from ticketproof.backends.server.client import Client, Failure, Unreachable, dig, listed
from ticketproof.backends.server.context import check_whole
from ticketproof.backends.server.control import defuse
from ticketproof.backends.server.survey import OTHER, Survey, ask_context, standing_problem
from ticketproof.errors import TicketproofError

WARM_UPS = 2
# Greedy and repeatable, whatever the server's defaults. Others may refuse keys they do not know.
_EXTRAS: dict[str, dict[str, Any]] = {
    "llama.cpp": {"cache_prompt": False, "repeat_penalty": 1.0},
    "vLLM": {"repetition_penalty": 1.0},
}


class Stopped(Unreachable):
    transient = False  # nobody will start our own server again


class Endpoint:
    def __init__(
        self, client: Client, served: Survey, last_words: Callable[[], str] | None = None
    ) -> None:
        self.client = client
        self.served = served
        self._last_words = last_words  # of a server that we started
        self._in_use = False

    def warm_up(self, sample: Request) -> None:
        """Refuse a server that would turn every ticket away. Other faults show in the rows."""
        for _ in range(WARM_UPS):
            _, failure = self.attempt(sample)
            if not self._in_use and (problem := standing_problem(failure, self.client.url)):
                raise TicketproofError(problem)
        self._in_use = True
        if self.served.kind == OTHER and self.served.context is None:
            self.served = replace(self.served, context=ask_context(self.client, self.served.model))

    def attempt(self, request: Request) -> tuple[Answer, Failure | None]:
        notes: tuple[str, ...] = ()
        started = time.perf_counter()
        try:
            request, notes = defuse(request, self._whole_tokens)
            started = time.perf_counter()
            reply = self._complete(request)
            seconds = time.perf_counter() - started
            answer = read_reply(reply, request.contract, self.client)
            if answer.prompt_tokens:
                recount = partial(self._count_padded, request)
                check_whole(request, answer.prompt_tokens, self.served, recount)
        except Failure as caught:
            failure = self._explain(caught, request)
            seconds = time.perf_counter() - started
            return replace(Answer.failed(str(failure), seconds), notes=notes), failure
        return replace(answer, seconds=seconds, notes=notes + answer.notes), None

    def _explain(self, failure: Failure, request: Request) -> Failure:
        if isinstance(failure, Unreachable) and self._last_words:
            return Stopped(self._last_words())
        if request.contract and "Failed to parse input" in str(failure):
            # llama.cpp goes on without a grammar that fails to compile, then trips on the text.
            return Failure(f"{NOT_ENFORCED}: {failure}")
        return failure

    def _complete(self, request: Request) -> Any:
        body = write_body(request, self.served.model) | _EXTRAS.get(self.served.kind, {})
        return self.client.call(f"{self.client.api}/chat/completions", body)

    def _count_padded(self, request: Request) -> int | None:
        padded = replace(request, text=request.text + " and so on" * 3, token_limit=1)
        return count(self._complete(padded), "usage", "prompt_tokens")

    def _whole_tokens(self, words: list[str]) -> set[str]:
        if self.served.kind != "llama.cpp":
            return set()
        found = set()
        for start in range(0, len(words), 200):  # keeps each reply under the size limit
            some = words[start : start + 200]
            body = {"model": self.served.model, "content": "\n".join(some), "with_pieces": True}
            reply = self.client.call(f"{self.client.root}/tokenize", body)
            pieces = [dig(token, "piece") for token in listed(reply, "tokens")]
            found |= {word for word in some if word in pieces}
        return found
