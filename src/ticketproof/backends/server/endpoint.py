"""One OpenAI-compatible server: what it serves, and one attempt at an answer."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ticketproof.answer import Answer
from ticketproof.backends import Request
from ticketproof.backends.server.chat import (
    NOT_ENFORCED,
    count,
    defuse,
    read_reply,
    with_fields,
    write_body,
)
from ticketproof.backends.server.client import (
    KEY_VARIABLE,
    Client,
    Failure,
    Rejected,
    TimedOut,
    Unreachable,
    get_path,
    listed,
)
from ticketproof.errors import TicketproofError

READY_SECONDS = 600
POLL_SECONDS = 0.05
OTHER = "OpenAI-compatible"
_KINDS = {"llamacpp": "llama.cpp", "vllm": "vLLM", "sglang": "SGLang"}  # by a model's `owned_by`

WARM_UPS = 2
# Greedy, repeatable and with no thinking, whatever the server's defaults. Others may refuse keys
# they do not know. Qwen's template reads `enable_thinking`, and DeepSeek's `thinking`.
_NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}
_EXTRAS: dict[str, dict[str, Any]] = {
    "llama.cpp": {"cache_prompt": False, "repeat_penalty": 1.0, **_NO_THINKING},
    "vLLM": {"repetition_penalty": 1.0, **_NO_THINKING},
    "SGLang": {"repetition_penalty": 1.0, **_NO_THINKING},
    "Ollama": {"reasoning_effort": "none"},
}
_MAY_CUT = (OTHER, "Ollama")  # the others refuse a prompt that is too long
_HOW_TO_CHANGE = {  # by a word in the server's complaint
    "max_completion_tokens": "--request max_tokens=null --request max_completion_tokens={limit}",
    "'required'": "--request response_format.json_schema.strict=false",
    **{
        name: f"--request {name}=null" for name in ("max_tokens", "temperature", "reasoning_effort")
    },
    "": "--request seed=null",
}

_SMALLEST_CONTEXT = 512  # below it, a low count is poor bookkeeping rather than a cut


@dataclass(frozen=True)
class ServerInfo:
    kind: str
    model: str = "default"
    context: int | None = None  # tokens


def ask_info(client: Client, model: str | None) -> ServerInfo:
    try:
        _wait_while_loading(client)
        cards = listed(client.call(f"{client.api}/models"), "data")
    except Unreachable as failure:
        raise TicketproofError(f"{failure}. Is the server running?") from None
    except TimedOut as failure:
        raise TicketproofError(f"{client.url} {failure}") from None
    except Failure as failure:
        if model is None and isinstance(failure, Rejected) and failure.status in (401, 403):
            raise TicketproofError(standing_problem(failure, client.url)) from None
        cards = []  # a gateway may offer nothing but completions
    named = ((name, c) for c in cards if isinstance(name := get_path(c, "id"), str))
    by_name = {client.conceal(name, public=client.api): card for name, card in named}
    kind = _KINDS.get(str(get_path(cards, 0, "owned_by"))) or _ask_kind(client)
    if len(by_name) == 1 and (model is None or kind == "llama.cpp"):
        [model] = by_name  # llama.cpp answers with its one model, whatever name is asked for
    elif model is None and by_name:
        names = client.quote(", ".join(by_name))
        raise TicketproofError(f"{client.url} serves several models; name one of {names}")
    card = by_name.get(model or "")
    context = count(card, "max_model_len") or count(card, "meta", "n_ctx")
    return ServerInfo(kind, model or ServerInfo.model, context)


def _ask_kind(client: Client) -> str:
    """Ollama's `owned_by` is the model's publisher."""
    with suppress(Failure):
        reply = client.call(f"{client.root}/api/version")
        if isinstance(reply, dict) and reply.keys() == {"version"}:
            return "Ollama"
    return OTHER


def ask_context(client: Client, model: str) -> int | None:
    """Ollama's context size, which it tells only once the model is loaded."""
    with suppress(Failure):
        for loaded in listed(client.call(f"{client.root}/api/ps"), "models"):
            if str(get_path(loaded, "name")).lower() in (model.lower(), f"{model.lower()}:latest"):
                return count(loaded, "context_length")
    return None


def standing_problem(failure: Failure | None, url: str) -> str | None:
    """What to tell the user, if every ticket would meet `failure`."""
    if isinstance(failure, Unreachable):
        return str(failure)
    if isinstance(failure, Rejected):
        if failure.status in (401, 403):
            return f"{url} answered {failure}. {KEY_VARIABLE} must hold its API key"
        if failure.status == 402:
            return f"{url} answered {failure}"
        if failure.status in (404, 405) or failure.status < 400:
            return f"{url} answered {failure}. Check the URL and the model's name"
    return None


def refused_request(failure: Failure | None, url: str, sample: Request) -> str | None:
    """What to tell the user, if the server takes no request of this shape."""
    if not isinstance(failure, Rejected) or failure.transient or standing_problem(failure, url):
        return None
    example = next(how for word, how in _HOW_TO_CHANGE.items() if word in str(failure))
    return (
        f"{url} refused the warm-up: {failure}\nTo set or drop a field of the request, use "
        f"--request (in pytest, --ticket-request), as in {example.format(limit=sample.token_limit)}"
    )


def is_loading(client: Client) -> bool:
    """Only 503 means so: Ollama has no `/health`, and vLLM's is empty."""
    try:
        client.call(f"{client.root}/health")
    except (Unreachable, TimedOut):
        raise
    except Failure as failure:
        return isinstance(failure, Rejected) and failure.status == 503
    return False


def _wait_while_loading(client: Client) -> None:
    deadline = time.monotonic() + READY_SECONDS
    while is_loading(client):
        if time.monotonic() > deadline:
            raise TicketproofError(f"{client.url} is still not ready after {READY_SECONDS} s")
        time.sleep(POLL_SECONDS)


class Stopped(Unreachable):
    transient = False  # nobody will start our own server again


class Endpoint:
    def __init__(
        self,
        client: Client,
        served: ServerInfo,
        fields: Mapping[str, Any],
        log_tail: Callable[[], str] | None = None,
    ) -> None:
        self.client = client
        self.served = served
        self._fields = fields  # the user's changes to each request
        self._log_tail = log_tail  # of a server that we started
        self._in_use = False

    def warm_up(self, sample: Request) -> None:
        """Refuse a server that would turn every ticket away. Other faults show in the rows."""
        for _ in range(WARM_UPS):
            _, failure = self.attempt(sample)
            problem = None if self._in_use else standing_problem(failure, self.client.url)
            if problem := problem or refused_request(failure, self.client.url, sample):
                raise TicketproofError(problem)
        self._in_use = True
        if self.served.kind in _MAY_CUT and self.served.context is None:
            self.served = replace(self.served, context=ask_context(self.client, self.served.model))

    def attempt(self, request: Request) -> tuple[Answer, Failure | None]:
        notes: tuple[str, ...] = ()
        started = time.perf_counter()
        try:
            request, notes = defuse(request, self._whole_tokens)
            started = time.perf_counter()
            reply = self._complete(request)
            seconds = time.perf_counter() - started
            answer = read_reply(reply, request, self.client)
            if answer.prompt_tokens:
                recount = partial(self._count_padded, request)
                check_whole(request, answer.prompt_tokens, self.served, recount)
        except Failure as caught:
            failure = self._explain(caught, request)
            seconds = time.perf_counter() - started
            return replace(Answer.failed(str(failure), seconds), notes=notes), failure
        return replace(answer, seconds=seconds, notes=notes + answer.notes), None

    def _explain(self, failure: Failure, request: Request) -> Failure:
        if isinstance(failure, Unreachable) and self._log_tail:
            return Stopped(self._log_tail())
        if request.contract and "Failed to parse input" in str(failure):
            # llama.cpp goes on without a grammar that fails to compile, then trips on the text.
            return Failure(f"{NOT_ENFORCED}: {failure}")
        return failure

    def _complete(self, request: Request) -> Any:
        kind = self.served.kind
        body = write_body(request, self.served.model, tighten=kind == OTHER)
        body = with_fields(body | _EXTRAS.get(kind, {}), self._fields)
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
            pieces = [get_path(token, "piece") for token in listed(reply, "tokens")]
            found |= {word for word in some if word in pieces}
        return found


def check_whole(
    request: Request, read: int, served: ServerInfo, recount: Callable[[], int | None]
) -> None:
    """Raise unless `read` tokens can be the whole prompt. `recount` reads a longer prompt."""
    texts = [request.system, request.text, *(text for pair in request.examples for text in pair)]
    words = sum(len(text.split()) for text in texts)  # a word takes at least one token
    if words > max(read, _SMALLEST_CONTEXT):
        raise _cut(f"it read {read} tokens of at least {words}")
    if served.context is None:
        return
    # Ollama cuts to the context or, in later releases, to about half of it: either way, the
    # count then stays the same when the ticket grows.
    may_be_cut = served.kind in _MAY_CUT and read >= served.context // 2
    if read >= served.context or (may_be_cut and recount() == read):
        raise _cut(f"it read {read} tokens, and its context holds {served.context}")


def _cut(evidence: str) -> Failure:
    return Failure(f"the ticket is too long, and the server cut the prompt: {evidence}")
