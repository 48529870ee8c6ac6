"""Prompts in, answers out. A request has no place for a label."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from ticketproof.answer import Answer
from ticketproof.settings import Settings
from ticketproof.suite import Contract


@dataclass(frozen=True, slots=True)
class Request:
    system: str
    text: str
    contract: Contract | None  # None: any token may come
    token_limit: int
    examples: tuple[tuple[str, str], ...] = ()  # earlier turns: a text and its answer
    ranked: bool = False  # choose each field by its whole values, rather than token by token
    shares_examples: bool = False  # with the other tickets, so they are worth computing once
    draft: Answer | None = None  # an earlier answer. It can save time, and never changes this one

    @property
    def common(self) -> "Request":
        """What it has in common with the other tickets' requests."""
        examples = self.examples if self.shares_examples else ()
        return replace(self, text="", examples=examples, draft=None)


@dataclass(frozen=True)
class Identity:
    """Who answers. It is known without loading a model, so cached runs stay quick."""

    model: str  # names the snapshot file; a server or a quantised model counts as another model
    details: Mapping[str, Any]  # JSON data on all that could change an answer
    repeatable: bool = True  # False when the weights are unknown, so nothing may be cached


class Backend(Protocol):
    def identity(self) -> Identity: ...

    def batch_size(self) -> int:
        """How many requests `answer` likes at once."""

    def check(self, sample: Request) -> list[str]:
        """Refuse a request that cannot be served, or return warnings. Loads no model."""

    def prepare(self, sample: Request) -> None:
        """Load, connect and warm up for requests like `sample`, outside any timing."""

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """One answer for each request, in order. A ticket's failure is an error answer."""

    def is_tie(self, request: Request, answers: Sequence[Answer], recorded_dtype: str) -> bool:
        """Whether rounding alone could have given each of `answers`."""

    def close(self) -> None: ...


def open_backend(settings: Settings, shared_server: Callable[[], str] | None = None) -> Backend:
    """The backend that `settings` name. Nothing is loaded or started until it is needed."""
    if settings.request_fields() or settings.servers:
        from ticketproof.backends.server import ServerBackend

        return ServerBackend(settings, shared_server)
    from ticketproof.backends.local import LocalBackend

    return LocalBackend(settings)
