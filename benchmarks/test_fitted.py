"""`fitted` beside sentence-transformers, which only encodes, in float32 on the same encoder.

pytest benchmarks/test_fitted.py --peers=../peers
"""

import time
from typing import NamedTuple

import pytest
from peers.engines import ask_worker, start_worker

from ticketproof import Classifier
from ticketproof.modes.fitted import ENGLISH
from ticketproof.suite import load_suite


class Work(NamedTuple):
    suite: str
    split: str  # dev is fitted, and test answered
    count: int
    at_once: int


WORK = {
    "fit 3,000 tickets": Work("banking77", "dev", 3000, 3000),
    "answer 3,000 tickets": Work("banking77", "test", 3000, 3000),
    "answer long tickets": Work("complaints", "test", 128, 128),
    "answer one warm ticket": Work("banking77", "test", 100, 1),
}


def spread(suite, split, count):
    tickets = suite.read(split)
    return tickets[:: max(1, len(tickets) // count)][:count]


def clock(times, engine, tickets, at_once, act):
    started = time.perf_counter()
    for start in range(0, len(tickets), at_once):
        act([ticket.text for ticket in tickets[start : start + at_once]])
    times[engine] = [1000 * (time.perf_counter() - started) / len(tickets), ""]


@pytest.mark.parametrize("suite_name", ["banking77", "complaints"])
def test_ticketproof(shared, times, suite_name):
    suite = load_suite(shared / "data" / suite_name)
    dev, fitted = spread(suite, "dev", 3000 if suite_name == "banking77" else 200), []

    def fit(texts):
        examples = [(ticket.text, ticket.expected) for ticket in dev[: len(texts)]]
        fitted.append(Classifier.from_schema(suite.contract.schema, "fitted", examples=examples))

    fit(range(20))  # imports
    clock(times[f"fit {len(dev):,} tickets"], "ticketproof", dev, len(dev), fit)
    for name, (own, split, count, at_once) in WORK.items():
        if (own, split) == (suite_name, "test"):
            tickets = spread(suite, split, count)
            clock(times[name], "ticketproof", tickets, at_once, fitted[-1].classify_many)
    assert fitted[-1].classify(dev[0].text).fields


@pytest.mark.parametrize("backend", ["torch", "openvino"])
def test_sentence_transformers(shared, times, peers, backend):
    model = f"sentence-transformers/{ENGLISH}"
    with start_worker(peers, "encoder_worker.py", model, backend) as worker:
        assert ask_worker(worker, ["Hello."] * 8) == 8
        for name, (suite, split, count, at_once) in WORK.items():
            tickets = spread(load_suite(shared / "data" / suite), split, count)
            clock(times[name], backend, tickets, at_once, lambda texts: ask_worker(worker, texts))
