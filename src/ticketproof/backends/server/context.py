"""Noticing that a server cut a prompt without saying so."""

from collections.abc import Callable

from ticketproof.backends.base import Request
from ticketproof.backends.server.client import Failure
from ticketproof.backends.server.survey import OTHER, Survey

_SMALLEST_CONTEXT = 512  # below it, a low count is poor bookkeeping rather than a cut


def check_whole(
    request: Request, read: int, served: Survey, recount: Callable[[], int | None]
) -> None:
    """Raise unless `read` tokens can be the whole prompt. `recount` reads a longer prompt."""
    texts = [request.system, request.text, *(text for pair in request.examples for text in pair)]
    words = sum(len(text.split()) for text in texts)  # a word takes at least one token
    if words > max(read, _SMALLEST_CONTEXT):
        raise _cut(f"it read {read} tokens of at least {words}")
    if served.context is None:
        return
    # llama.cpp and vLLM refuse. Ollama cuts to the context or, in later releases, to about half
    # of it: either way, the count then stays the same when the ticket grows.
    may_be_cut = served.kind == OTHER and read >= served.context // 2
    if read >= served.context or (may_be_cut and recount() == read):
        raise _cut(f"it read {read} tokens, and its context holds {served.context}")


def _cut(evidence: str) -> Failure:
    return Failure(f"the ticket is too long, and the server cut the prompt: {evidence}")
