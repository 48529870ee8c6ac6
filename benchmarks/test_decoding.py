"""Our decoder beside its peers, on the same weights, dtype, prompt and tickets.

    pip install -e ".[dev,peers]" && pytest benchmarks/test_decoding.py

`--ticket-model`, `--ticket-device` and `--ticket-dtype` apply. Loading, compiling a grammar and
a warm-up on other tickets are not timed for anyone.
"""

import time
from dataclasses import replace

import pytest
import torch
from helpers.peers import Generate, ask_llama_server

from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend, ties
from ticketproof.backends.local.generation import decode_one
from ticketproof.backends.server import ServerBackend
from ticketproof.backends.server.llama import Address
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

WORK = ["support", "dossiers", "banking77", "hotels", "payments", "complaints"]
WORK = [f"{suite}-constrained" for suite in WORK] + ["support-free"]
SLOTS = 8


def pytest_generate_tests(metafunc):
    if "batch_size" in metafunc.fixturenames:
        sizes = metafunc.config.getoption("peer_batches").split(",")
        metafunc.parametrize("batch_size", list(map(int, sizes)))


@pytest.fixture(scope="module")
def backend(pytestconfig):
    given = {key: pytestconfig.getoption(f"ticket_{key}") for key in ("model", "device", "dtype")}
    return LocalBackend(Settings(**{key: value for key, value in given.items() if value}))


@pytest.fixture(scope="module")
def peer(backend):
    return Generate(backend)


class Work:
    def __init__(self, name, suite, count, times):
        contract = suite.contract if name.endswith("constrained") else None
        request = Request(suite.prompt, "", contract, suite.token_limit)
        self.requests = [replace(request, text=t.text) for t in suite.read("test")[:count]]
        self.warm_up = [
            replace(request, text=t.text[:80], token_limit=8) for t in suite.read("dev")[:2]
        ]
        self.name, self.contract, self.times = name, contract, times[name]

    def time(self, benchmark, engine, answer, warm_ups=1):
        answer(self.warm_up * warm_ups)
        benchmark.group = self.name
        answers = benchmark.pedantic(answer, (self.requests,))
        assert len(answers) == len(self.requests)
        self.times[engine] = [benchmark.stats["mean"] / len(answers) * 1000, ""]
        return answers


@pytest.fixture(scope="module", params=WORK)
def work(request, times):
    suite = request.param.partition("-")[0]
    if suite not in ("support", "dossiers"):
        suite = request.getfixturevalue("shared") / "data" / suite
    return Work(request.param, load_suite(suite), request.config.getoption("tickets"), times)


def test_ticketproof(benchmark, work, backend):
    answers = work.time(benchmark, "ticketproof", backend.answer)
    assert not any(answer.error for answer in answers)
    if backend.hardware.device == "cpu":
        with torch.profiler.profile() as profile:
            start = time.perf_counter()
            backend.answer(work.requests)
            seconds = time.perf_counter() - start
        events = profile.key_averages()
        products = [e for e in events if e.key.endswith(("_linear_pointwise", "::mm", "::addmm"))]
        share = sum(event.self_cpu_time_total for event in products) / 1e6 / seconds
        work.times["ticketproof"][1] = f"{share:.0%} in products with the weights"


@pytest.mark.parametrize("engine", ["xgrammar", "llguidance", "plain"])
def test_generate(benchmark, work, peer, engine, batch_size):
    if (engine == "plain") != (work.contract is None):
        pytest.skip(f"{engine} is for the other mode")
    if engine == "xgrammar":
        pytest.importorskip("xgrammar", reason='install the extra "peers"')
    processors = getattr(peer, engine)(work.contract and work.contract.schema)
    label = f"generate, {engine}, {batch_size}"
    work.time(benchmark, label, lambda batch: peer.answer(batch, batch_size, processors))


def test_llama_server(benchmark, work, pytestconfig):
    if not (gguf := pytestconfig.getoption("gguf")):
        pytest.skip("give --gguf FILE")
    server = ServerBackend(Settings(model=gguf, servers=("llama.cpp",), concurrency=SLOTS))
    try:
        server.prepare(work.warm_up[0])
        address = Address.parse(server.shared_url())
        label = f"llama-server, {SLOTS} slots"
        work.time(
            benchmark, label, lambda batch: ask_llama_server(address, batch, SLOTS), SLOTS // 2
        )
    finally:
        server.close()


def test_reference_loop_gives_the_same_answers(benchmark, work, backend, peer):
    engine = backend.engine

    def answer(requests):
        generations = [engine.start(request) for request in requests]
        for generation in generations:
            decode_one(peer.model, generation)
        return [generation.answer() for generation in generations]

    reference = work.time(benchmark, "reference loop", answer)
    rows = zip(work.requests, backend.answer(work.requests), reference, strict=True)
    gaps = [engine.shortfall(request, a) for request, a, b in rows if a.raw != b.raw]
    work.times["reference loop"][1] = f"{len(gaps)} ties, the widest {max(gaps, default=0):.3f}"
    assert all(gap <= ties.ROUNDING[backend.hardware.dtype].margin for gap in gaps)
