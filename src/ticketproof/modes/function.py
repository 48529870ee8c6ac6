"""The user's own function as a mode: a ticket's text in, an answer out."""

import contextvars
import inspect
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, is_dataclass, replace
from datetime import date
from enum import Enum
from functools import partial
from multiprocessing.pool import ThreadPool
from numbers import Real
from pathlib import Path
from traceback import TracebackException
from typing import Any, TypeVar

from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from ticketproof.answer import Answer, Confidence, Prediction
from ticketproof.backends import Backend, Identity
from ticketproof.errors import TicketproofError, describe
from ticketproof.files import digest, sha256
from ticketproof.modes.base import Inputs, Mode
from ticketproof.modes.deadline import Late, call_within
from ticketproof.settings import Settings

F = TypeVar("F", bound=Callable[..., Any])

FIRST_PAUSE = 0.5  # seconds before the first retry; it then doubles
_PLUMBING = re.compile(r"[/\\](ticketproof[/\\]modes|tenacity|concurrent)[/\\]|threading\.py$")
_CALLS_PER_LANE = 4  # lanes idle at a batch's end


def mode(*, version: str | None = None, batch: int | None = None) -> Callable[[F], F]:
    """Say more of a function that answers tickets. It is returned unchanged.

    With a `version`, its answers are cached. With a `batch`, it takes a list of at most so many
    texts, and returns a list of answers.
    """
    if batch is not None and (type(batch) is not int or batch < 1):
        raise TicketproofError(f"batch must be a number of tickets, not {batch!r}")

    def marked(function: F) -> F:
        vars(function).update(ticketproof_version=version, ticketproof_batch=batch)
        return function

    return marked


class Function(Mode):
    uses_chat_model = reads_prompt = False
    independent = True

    def __init__(self, name: str, inputs: Inputs, backend: Backend, settings: Settings) -> None:
        super().__init__(name, inputs, backend, settings)
        settings.check_limits()
        assert inputs.function
        self._function = function = inputs.function
        version = getattr(function, "ticketproof_version", None)
        self._version = None if version is None else str(version)
        self._batch: int | None = getattr(function, "ticketproof_batch", None)

    def identity(self) -> Identity:
        details = self.dependencies() | {"function": digest(_origin(self._function))}
        return Identity("function", details, repeatable=self._version is not None)

    def dependencies(self) -> dict[str, Any]:
        return {"version": self._version}

    def batch_size(self) -> int:
        lanes = self.settings.concurrency
        return (self._batch or 1) * (1 if lanes == 1 else lanes * _CALLS_PER_LANE)

    def check(self) -> list[str]:
        try:
            with suppress(ValueError):  # it has no signature
                inspect.signature(self._function).bind("")
        except TypeError as error:
            raise TicketproofError(
                f"{self.name} must take a ticket's text alone: {error}"
            ) from None
        return []

    def prepare(self) -> list[str]:
        return []

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        size = self._batch or 1
        calls = [list(texts[start : start + size]) for start in range(0, len(texts), size)]
        if (lanes := min(len(calls), self.settings.concurrency)) <= 1:
            return [answer for call in calls for answer in self._ask(call)]
        contexts = [(contextvars.copy_context(), self._ask, call) for call in calls]
        with ThreadPool(lanes) as threads:  # unlike an executor's, they do not hold up Ctrl-C
            parts = threads.starmap(contextvars.Context.run, contexts, chunksize=1)
        return [answer for part in parts for answer in part]

    def _ask(self, texts: list[str]) -> list[Answer]:
        retrying = Retrying(
            retry=retry_if_exception_type((Exception, Late)),
            stop=stop_after_attempt(1 + self.settings.retries),
            wait=wait_exponential(FIRST_PAUSE, max=60),
            reraise=True,
        )
        started, argument = time.perf_counter(), list(texts) if self._batch else texts[0]
        try:
            returned = retrying(call_within, self.settings.timeout, self._function, argument)
            results = list(returned) if self._batch else [returned]
            if len(results) != len(texts):
                raise TicketproofError(f"it returned {len(results)} answers for {len(texts)} texts")
            answers = list(map(_answer, results))
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # such as sys.exit, which must not end the session
            answers = [self._failure(error)] * len(texts)
        seconds, retries = time.perf_counter() - started, retrying.statistics["attempt_number"] - 1
        first, *rest = (replace(answer, seconds=seconds / len(texts)) for answer in answers)
        return [replace(first, retries=retries), *rest]

    def _failure(self, error: BaseException) -> Answer:
        cause, shown = describe(error), TracebackException.from_exception(error)
        if isinstance(error, Late):
            cause = f"{self.name} took longer than the time-out of {self.settings.timeout:g} s"
            shown.stack += error.stack
        shown.stack[:] = [frame for frame in shown.stack if not _PLUMBING.search(frame.filename)]
        trace = "".join(shown.format()) if shown.stack else None
        return replace(Answer.failed(cause), traceback=trace)


def _origin(function: Any) -> list[str]:
    """Its file and what it is bound to, so that no two "version 1" are one in the cache."""
    function, bound = inspect.unwrap(function), list[object]()
    while isinstance(function, partial):
        bound += [function.args, function.keywords]
        function = inspect.unwrap(function.func)
    owner = getattr(function, "__self__", function)
    facts = [*bound, getattr(owner, "__dict__", None), getattr(function, "__defaults__", None)]
    with suppress(TypeError, ValueError):
        facts.append(inspect.getclosurevars(function).nonlocals)
    with suppress(TypeError, OSError):
        path = Path(inspect.getfile(function if inspect.isroutine(function) else type(function)))
        facts += [path, sha256(path)]
    return [re.sub(r" at 0x\w+", "", repr(fact)) for fact in facts]


def _answer(result: Any) -> Answer:
    """What a function returned. An answer that is merely wrong or invalid is kept as it is."""
    try:
        if not isinstance(result, Prediction):
            return Answer(_raw(result), "eos")
        if result.error:
            return Answer.failed(str(result.error))
        for chance in (result.confidence, *result.field_confidence.values()):
            if chance is not None and not (isinstance(chance, Real) and 0 <= float(chance) <= 1):
                raise ValueError(f"a confidence must be from 0 to 1, not {chance!r}")
        ticket = None if result.confidence is None else float(result.confidence)
        fields = {name: float(chance) for name, chance in result.field_confidence.items()}
        sure = Confidence(ticket, fields, False, bool(result.needs_review))
        return Answer(_raw(result.fields), "eos", confidence=sure)
    except (TypeError, ValueError) as error:
        return Answer.failed(f"the function's answer cannot be used: {error}")


def _raw(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if hasattr(value, "model_dump_json"):  # Pydantic, whose schemas name a field by its alias
        return str(value.model_dump_json(by_alias=True))
    if is_dataclass(value) and not isinstance(value, type):
        value = asdict(value)
    if not isinstance(value, Mapping):
        raise TypeError(
            f"it must be a string, a dict or a Pydantic model, not {type(value).__name__}"
        )
    return json.dumps(dict(value), ensure_ascii=False, separators=(",", ":"), default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date):
        return value.isoformat()
    raise TypeError(f"{type(value).__name__} is not JSON serializable")
