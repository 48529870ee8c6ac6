"""The chat completion: the study's request, and a strict reading of the reply."""

from typing import Any

from ticketproof import strict
from ticketproof.answer import Answer, FinishReason
from ticketproof.backends.base import Request
from ticketproof.backends.server.client import Client, Failure, dig
from ticketproof.suite import Contract

SAMPLING = {"temperature": 0, "seed": 17}
NOT_ENFORCED = "the server did not enforce the schema"
_FINISH_REASONS: dict[str, FinishReason] = {"stop": "eos", "length": "length"}


def write_body(request: Request, model: str) -> dict[str, Any]:
    turns = [("system", request.system)] if request.system else []
    for text, answer in request.examples:
        turns += [("user", text), ("assistant", answer)]
    turns.append(("user", request.text))
    body = {
        "model": model,
        "messages": [{"role": role, "content": content} for role, content in turns],
        **SAMPLING,
        "max_tokens": request.token_limit,
        "stream": False,
    }
    if request.contract:
        schema = {"name": "ticket", "strict": True, "schema": request.contract.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body


def read_reply(reply: Any, contract: Contract | None, client: Client) -> Answer:
    """The answer in `reply`, unrepaired, or `Failure`."""
    if not isinstance(choice := dig(reply, "choices", 0), dict):
        raise Failure(f"the reply has no choices: {client.quote(reply)}")
    raw, reason = dig(choice, "message", "content"), choice.get("finish_reason")
    thought = dig(choice, "message", "reasoning") or dig(choice, "message", "reasoning_content")
    if not isinstance(raw, str):
        cause = "the model only reasoned" if thought else client.quote(choice.get("message"))
        raise Failure(f"the reply's content is {'null' if raw is None else 'not text'}: {cause}")
    if reason is None:
        raise Failure("the reply has no finish_reason, so the answer may not be whole")
    if not (finish_reason := _FINISH_REASONS.get(str(reason))):
        raise Failure(f"the reply's finish_reason is {client.quote(reason)}, not stop or length")
    notes = ["the server set the model's reasoning apart from its answer"] if thought else []
    if contract and finish_reason == "eos" and not _fits(raw, contract):
        notes.append(NOT_ENFORCED)
    return Answer(
        client.conceal(raw),
        finish_reason,
        prompt_tokens=count(reply, "usage", "prompt_tokens"),
        answer_tokens=count(reply, "usage", "completion_tokens"),
        notes=tuple(notes),
    )


def count(reply: Any, *path: str) -> int | None:
    """A count in a reply. Servers that keep none leave it out, or write 0."""
    value = dig(reply, *path)
    return value if type(value) is int and 0 < value < 1 << 32 else None


def _fits(raw: str, contract: Contract) -> bool:
    try:
        return contract.fits(strict.decode(raw))
    except ValueError:
        return False
