"""The chat completion: the study's request, with no live control token, and a strict reading."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

from ticketproof.answer import Answer, FinishReason
from ticketproof.backends import Request
from ticketproof.backends.server.client import Client, Failure, get_path
from ticketproof.suite.schema import map_children, types_of

SAMPLING = {"temperature": 0, "seed": 17}
NOT_ENFORCED = "the server did not enforce the schema"
_FINISH_REASONS: dict[str, FinishReason] = {"stop": "eos", "length": "length"}
_PLAIN = {"type", "properties", "required", "title", "description", "$schema", "$defs"}
_ONLY_THOUGHT = re.compile(r"\s*<think>(?:(?!</think>).)*(?:</think>\s*)?", re.DOTALL)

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


def write_body(request: Request, model: str, tighten: bool) -> dict[str, Any]:
    """`tighten` spells the schema as OpenAI's strict mode wants it."""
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
        schema = _tightened(request.contract.schema) if tighten else request.contract.schema
        named = {"name": "ticket", "strict": True, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": named}
    return body


def _tightened(schema: Any, _path: str = "#") -> Any:
    """Listed values get their type, and objects no other keys. No right answer is lost by it."""
    if not isinstance(schema, dict):
        return schema
    schema = map_children(schema, _tightened)
    if schema.keys() & {"enum", "const"} and "type" not in schema and (types := types_of(schema)):
        schema["type"] = types if types[1:] else types[0]
    if schema.get("type") == "object" and schema.get("properties") and schema.keys() <= _PLAIN:
        schema["additionalProperties"] = False
    return schema


def with_fields(body: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """`body` with each dotted key set or, by None, dropped. `free` gets no half of a format."""
    changed = dict(body)
    for key, value in fields.items():
        outer, _, inner = key.partition(".")
        if not inner and value is None:
            changed.pop(outer, None)
        elif not inner:
            changed[outer] = value
        elif isinstance(part := changed.get(outer), dict):
            changed[outer] = with_fields(part, {inner: value})
        elif outer != "response_format" and value is not None:
            changed[outer] = with_fields({}, {inner: value})
    return changed


def read_reply(reply: Any, request: Request, client: Client) -> Answer:
    """The answer in `reply`, unrepaired, or `Failure`."""
    if not isinstance(choice := get_path(reply, "choices", 0), dict):
        raise Failure(f"the reply has no choices: {client.quote(reply)}")
    raw, reason = get_path(choice, "message", "content"), choice.get("finish_reason")
    thought = any(get_path(choice, "message", key) for key in ("reasoning", "reasoning_content"))
    thought |= bool(count(reply, "usage", "completion_tokens_details", "reasoning_tokens"))
    if isinstance(raw, list):  # of parts, as Mistral's reasoning models send it
        texts = [text for part in raw if isinstance(text := get_path(part, "text"), str)]
        thought |= any(get_path(part, "type") == "thinking" for part in raw)
        raw = "".join(texts) if texts or thought else raw
    said = str(raw or "").strip()
    if (thought and not said) or _ONLY_THOUGHT.fullmatch(said):
        raise Failure(
            "the model only reasoned. Turn its thinking off with --request, or raise token_limit"
        )
    if not isinstance(raw, str):
        message = client.quote(choice.get("message"))
        raise Failure(f"the reply's content is {'null' if raw is None else 'not text'}: {message}")
    if reason is None:
        raise Failure("the reply has no finish_reason, so the answer may not be whole")
    if not (finish_reason := _FINISH_REASONS.get(str(reason))):
        raise Failure(f"the reply's finish_reason is {client.quote(reason)}, not stop or length")
    notes = ["the server set the model's reasoning apart from its answer"] if thought else []
    if (contract := request.contract) and finish_reason == "eos" and not contract.read(raw).fits:
        notes.append(NOT_ENFORCED)
    return Answer(
        client.conceal(raw, request.system + request.text + str(contract and contract.schema)),
        finish_reason,
        prompt_tokens=count(reply, "usage", "prompt_tokens"),
        answer_tokens=count(reply, "usage", "completion_tokens"),
        notes=tuple(notes),
    )


def count(reply: Any, *path: str) -> int | None:
    """A count in a reply. Servers that keep none leave it out, or write 0."""
    value = get_path(reply, *path)
    return value if type(value) is int and 0 < value < 1 << 32 else None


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
