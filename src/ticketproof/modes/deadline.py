"""Calling a user's function, plain or `async`, with a time-out."""

import asyncio
import contextvars
import inspect
import signal
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from functools import cache
from traceback import FrameSummary, extract_stack
from typing import Any

_Outcome = tuple[Any, BaseException | None]
_STARTING = threading.Lock()


class Late(BaseException):
    """The time is up. It may be raised within a function, whose `except Exception` must miss it."""

    def __init__(self, stack: Sequence[FrameSummary] = ()) -> None:
        super().__init__("the time-out came here")
        self.stack = stack  # where the function was, if that was on another thread


def call_within(seconds: float, function: Callable[[Any], Any], argument: Any) -> Any:
    """On this very thread if it can be stopped there: a database connection may be bound to it."""
    if inspect.isgeneratorfunction(function):
        return call_within(seconds, lambda each: list(function(each)), argument)
    if inspect.iscoroutinefunction(function):
        result = function(argument)
    elif threading.current_thread() is threading.main_thread() and hasattr(signal, "SIGALRM"):
        with _alarm(seconds):
            result = function(argument)
    else:
        result = _on_a_thread(seconds, function, argument)
    return _on_the_loop(seconds, result) if inspect.isawaitable(result) else result


@contextmanager
def _alarm(seconds: float) -> Iterator[None]:
    def ring(*_: object) -> None:
        raise Late

    handler = signal.signal(signal.SIGALRM, ring)
    (due, interval), started = signal.setitimer(signal.ITIMER_REAL, seconds), time.monotonic()
    try:
        yield
        if time.monotonic() - started > seconds:  # a bare `except` caught it
            raise Late
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
        if due:  # someone else's, such as pytest-timeout's
            left = max(1e-6, due - (time.monotonic() - started))
            signal.setitimer(signal.ITIMER_REAL, left, interval)


def _on_a_thread(seconds: float, function: Callable[[Any], Any], argument: Any) -> Any:
    """A thread cannot be stopped, so one that is late is left behind."""
    outcome = Future[_Outcome]()

    def work() -> None:
        try:
            outcome.set_result((function(argument), None))
        except BaseException as error:
            outcome.set_result((None, error))

    thread = threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True)
    thread.start()
    try:
        result, error = outcome.result(seconds)
    except TimeoutError:
        frame = sys._current_frames().get(thread.ident or 0)
        raise Late(extract_stack(frame) if frame else ()) from None
    if error:
        raise error
    return result


def _on_the_loop(seconds: float, awaitable: Awaitable[Any]) -> Any:
    async def work() -> _Outcome:
        try:
            return await awaitable, None
        except BaseException as error:  # sys.exit would stop the loop
            return None, error

    with _STARTING:
        outcome = asyncio.run_coroutine_threadsafe(work(), _event_loop())
    try:
        result, error = outcome.result(seconds)
    except TimeoutError:
        frame = getattr(awaitable, "cr_frame", None)
        raise Late(extract_stack(frame, limit=1) if frame else ()) from None
    finally:
        outcome.cancel()
    if error:
        raise error
    return result


@cache
def _event_loop() -> asyncio.AbstractEventLoop:
    """One for the whole process, since a client stays bound to the loop that first used it."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return loop
