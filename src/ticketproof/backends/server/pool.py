"""Sharing requests among servers, and asking again when the user wants that."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import replace

from ticketproof.answer import Answer
from ticketproof.backends.base import Request
from ticketproof.backends.server.client import Failure, Unreachable
from ticketproof.backends.server.endpoint import Endpoint

FIRST_PAUSE = 0.5  # seconds before the first retry; it then doubles
LONGEST_PAUSE = 60.0
REST = 10.0  # seconds for which a busy or failing server is spared


class Pool:
    def __init__(self, endpoints: Sequence[Endpoint], concurrency: int, retries: int) -> None:
        self.endpoints = endpoints
        self._concurrency = concurrency
        self._retries = retries
        self._in_flight = Counter[Endpoint]()
        # A server that fails does so quickly, and would otherwise take most of the tickets.
        self._spared_until = dict.fromkeys(endpoints, -math.inf)
        self._gone = False  # a ticket's retries found no server, and none has answered since
        self._change = threading.Condition()

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        lanes = min(len(requests), len(self.endpoints) * self._concurrency)
        if lanes <= 1:
            return [self._ask(request) for request in requests]
        futures = [Future[Answer]() for _ in requests]
        queue = deque(zip(requests, futures, strict=True))
        try:
            for _ in range(lanes):  # daemons, since an executor would hold up Ctrl-C
                threading.Thread(target=self._drain, args=(queue,), daemon=True).start()
            return [future.result() for future in futures]
        finally:
            queue.clear()

    def _drain(self, queue: deque[tuple[Request, Future[Answer]]]) -> None:
        while True:
            try:
                request, future = queue.popleft()
            except IndexError:
                return
            try:
                future.set_result(self._ask(request))
            except Exception as error:
                future.set_exception(error)

    def _ask(self, request: Request) -> Answer:
        allowed = 0 if self._gone else self._retries
        answer, failure = self._attempt(request)
        retries, pause = 0, FIRST_PAUSE
        while failure and failure.transient and retries < allowed:
            time.sleep(min(max(pause, failure.wait), LONGEST_PAUSE))
            retries, pause = retries + 1, pause * 2
            answer, failure = self._attempt(request)
        with self._change:
            self._gone = min(self._spared_until.values()) == math.inf
        return replace(answer, retries=retries)

    def _attempt(self, request: Request) -> tuple[Answer, Failure | None]:
        with self._change:
            while (endpoint := self._choose()) is None:
                self._change.wait()
            self._in_flight[endpoint] += 1
        failure = None
        try:
            answer, failure = endpoint.attempt(request)
            return answer, failure
        finally:
            with self._change:
                self._in_flight[endpoint] -= 1
                del self._spared_until[endpoint]  # to the back of the line
                self._spared_until[endpoint] = _spared_until(failure)
                self._change.notify_all()

    def _choose(self) -> Endpoint | None:
        """The least busy of the servers in the best state, if it has room."""
        soonest = max(time.monotonic(), min(self._spared_until.values()))
        usable = [endpoint for endpoint, until in self._spared_until.items() if until <= soonest]
        endpoint = min(usable, key=self._in_flight.__getitem__)
        return endpoint if self._in_flight[endpoint] < self._concurrency else None


def _spared_until(failure: Failure | None) -> float:
    if isinstance(failure, Unreachable):
        return math.inf
    return time.monotonic() + REST if failure and failure.transient else -math.inf
