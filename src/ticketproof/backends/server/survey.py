"""Waiting for a server, and learning what it is and what it serves."""

import time
from contextlib import suppress
from dataclasses import dataclass

from ticketproof.backends.server.chat import count
from ticketproof.backends.server.client import (
    KEY_VARIABLE,
    Client,
    Failure,
    Rejected,
    TimedOut,
    Unreachable,
    dig,
    listed,
)
from ticketproof.errors import TicketproofError

READY_SECONDS = 600
POLL_SECONDS = 0.05
OTHER = "OpenAI-compatible"
_KINDS = {"llamacpp": "llama.cpp", "vllm": "vLLM"}  # by a model's `owned_by`


@dataclass(frozen=True)
class Survey:
    kind: str
    model: str = "default"
    context: int | None = None  # tokens


def survey(client: Client, model: str | None) -> Survey:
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
    by_name = {client.conceal(name): c for c in cards if isinstance(name := dig(c, "id"), str)}
    kind = _KINDS.get(str(dig(cards, 0, "owned_by")), OTHER)
    if len(by_name) == 1 and (model is None or kind == "llama.cpp"):
        [model] = by_name  # llama.cpp answers with its one model, whatever name is asked for
    elif model is None and by_name:
        names = client.quote(", ".join(by_name))
        raise TicketproofError(f"{client.url} serves several models; name one of {names}")
    card = by_name.get(model or "")
    context = count(card, "max_model_len") or count(card, "meta", "n_ctx")
    return Survey(kind, model or Survey.model, context)


def ask_context(client: Client, model: str) -> int | None:
    """Ollama's context size, which it tells only once the model is loaded."""
    with suppress(Failure):
        for loaded in listed(client.call(f"{client.root}/api/ps"), "models"):
            if str(dig(loaded, "name")).lower() in (model.lower(), f"{model.lower()}:latest"):
                return count(loaded, "context_length")
    return None


def standing_problem(failure: Failure | None, url: str) -> str | None:
    """What to tell the user, if every ticket would meet `failure`."""
    if isinstance(failure, Unreachable):
        return str(failure)
    if isinstance(failure, Rejected):
        if failure.status in (401, 403):
            return f"{url} answered {failure}. Set {KEY_VARIABLE} to its API key"
        if failure.status in (404, 405) or failure.status < 400:
            return f"{url} answered {failure}. Check the URL and the model's name"
    return None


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
