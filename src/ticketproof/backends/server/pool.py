"""Sharing requests among servers, and asking again when the user wants that."""

import math
import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_result, stop_after_attempt

from ticketproof.answer import Answer
from ticketproof.backends import Request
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
        with ThreadPool(lanes) as threads:  # unlike an executor's, they do not hold up Ctrl-C
            return threads.map(self._ask, requests, chunksize=1)

    def _ask(self, request: Request) -> Answer:
        retrying = Retrying(
            retry=retry_if_result(lambda result: bool(result[1] and result[1].transient)),
            stop=stop_after_attempt(1 if self._gone else 1 + self._retries),
            wait=_pause,
            retry_error_callback=_last_result,
        )
        answer, _ = retrying(self._attempt, request)
        with self._change:
            self._gone = min(self._spared_until.values()) == math.inf
        return replace(answer, retries=retrying.statistics["attempt_number"] - 1)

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


def _last_result(state: RetryCallState) -> Any:
    return state.outcome and state.outcome.result()


def _pause(state: RetryCallState) -> float:
    asked: float = _last_result(state)[1].wait
    return min(max(FIRST_PAUSE * 2.0 ** min(state.attempt_number - 1, 16), asked), LONGEST_PAUSE)


def _spared_until(failure: Failure | None) -> float:
    if isinstance(failure, Unreachable):
        return math.inf
    return time.monotonic() + REST if failure and failure.transient else -math.inf
