"""Our decoder beside its peers, on the same weights, prompt and tickets.

    benchmarks/peers/setup.sh ../peers
    pytest benchmarks/test_decoding.py --peers=../peers

`--ticket-model`, `--ticket-device` and `--ticket-dtype` apply. Loading, compiling a grammar and
a warm-up on other tickets, which includes the shared prompt, are not timed for anyone.
"""

import time
from contextlib import closing
from dataclasses import replace

import pytest
from peers.engines import SLOTS, LlamaCpp, OpenVino
from peers.generate import Generate

from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend, ties
from ticketproof.backends.local.generation import decode_one
from ticketproof.backends.local.kernels import BlasLinear, PackedLinear
from ticketproof.backends.local.loading import load_model
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

WORK = ["support", "banking77", "hotels", "complaints"]
WORK = [f"{suite}-constrained" for suite in WORK] + ["support-free", "experiment-again"]
PEERS = [(OpenVino, "fp32"), (OpenVino, "int8"), (LlamaCpp, "F32"), (LlamaCpp, "Q8_0")]


@pytest.fixture(scope="module")
def backend(pytestconfig):
    given = {key: pytestconfig.getoption(f"ticket_{key}") for key in ("device", "dtype")}
    [model] = pytestconfig.getoption("ticket_model") or [None]
    return LocalBackend(Settings(model, **{key: value for key, value in given.items() if value}))


class Work:
    """Runs, each of one suite in one mode. `ours` are our answers to them, computed untimed."""

    def __init__(self, name, suites, count, backend, times):
        modes = ["free", "constrained"] if "again" in name else [name.partition("-")[2]]
        self.name, self.times, self.runs, self.warm_ups = name, times[name], [], []
        for suite in suites:
            for mode in modes:
                contract = suite.contract if mode == "constrained" else None
                blank = Request(suite.prompt, "", contract, suite.token_limit)
                self.runs.append([replace(blank, text=t.text) for t in suite.read("test")[:count]])
                self.warm_ups.append(replace(blank, text="Hello.", token_limit=2))
        self._backend, self.ours = backend, None

    def answer_with_ours(self, run):
        size = self._backend.batch_size()
        return [
            a for n in range(0, len(run), size) for a in self._backend.answer(run[n : n + size])
        ]

    def warm_up_ours(self):
        for sample in self.warm_ups:
            self._backend.answer([sample])
        self._backend.engine.forget()

    def time(self, engine, answer, warm_up, runs=None):
        """Each run's answers. A run's clock starts after its own warm-up."""
        answers, seconds = [], 0
        for run, sample in zip(runs or self.runs, self.warm_ups, strict=True):
            warm_up(sample)
            started = time.perf_counter()
            answers.append(answer(run))
            seconds += time.perf_counter() - started
        assert list(map(len, answers)) == list(map(len, self.runs))
        self.times[engine] = [1000 * seconds / sum(map(len, answers)), ""]
        return answers

    def time_peer(self, engine, answer, warm_ups=1):
        theirs = self.time(engine, answer, lambda sample: answer([sample] * warm_ups))
        self.ours = self.ours or list(map(self.answer_with_ours, self.runs))
        pairs = [p for runs in zip(self.ours, theirs, strict=True) for p in zip(*runs, strict=True)]
        self.times[engine][1] = (
            f"{sum(a.raw != b for a, b in pairs)} of {len(pairs)} answers differ"
        )


@pytest.fixture(scope="module", params=WORK)
def work(request, backend, times):
    name = request.param.partition("-")[0]
    names = ["support", "dossiers"] if name == "experiment" else [name]
    if name not in ("experiment", "support"):
        names = [request.getfixturevalue("shared") / "data" / name]
    count = request.config.getoption("tickets")
    return Work(request.param, map(load_suite, names), count, backend, times)


@pytest.fixture
def product_seconds(monkeypatch):
    """The time of each product with the weights, by a clock and not a profiler."""
    seconds = []

    def timed(method):
        def call(*arguments):
            started, product = time.perf_counter(), method(*arguments)
            seconds.append(time.perf_counter() - started)
            return product

        return call

    for kind, name in ((PackedLinear, "forward"), (PackedLinear, "times"), (BlasLinear, "forward")):
        monkeypatch.setattr(kind, name, timed(getattr(kind, name)))
    return seconds


def test_ticketproof(work, backend, product_seconds):
    runs, totals = work.runs, []
    work.warm_up_ours()
    if "again" in work.name:
        first = work.time("ticketproof, first run", work.answer_with_ours, backend.prepare)
        backend.engine.forget()
        runs = [
            [replace(request, draft=draft) for request, draft in zip(*pair, strict=True)]
            for pair in zip(runs, first, strict=True)
        ]

    def answer(run):
        product_seconds.clear()
        answers = work.answer_with_ours(run)
        totals.append(sum(product_seconds))
        return answers

    work.ours = work.time("ticketproof", answer, backend.prepare, runs)
    answers = [answer for run in work.ours for answer in run]
    assert not any(answer.error for answer in answers)
    if share := 1000 * sum(totals) / len(answers) / work.times["ticketproof"][0]:
        work.times["ticketproof"][1] = f"{share:.0%} in products with the weights"


@pytest.mark.parametrize(("kind", "weights"), PEERS)
def test_engine(work, backend, peers, kind, weights):
    with closing(kind(peers, backend, weights)) as engine:
        work.time_peer(
            f"{kind.__name__}, {weights}", engine.answer, SLOTS if kind is LlamaCpp else 1
        )


@pytest.mark.parametrize("grammar", ["xgrammar", "llguidance"])
def test_generate(work, backend, pytestconfig, grammar):
    if not (size := pytestconfig.getoption("generate")):
        pytest.skip("give --generate=BATCH")
    peer = Generate(backend)

    def answer(run):
        schema = run[0].contract and run[0].contract.schema
        return peer.answer(run, size, getattr(peer, grammar)(schema) if schema else list)

    work.time_peer(f"generate, {grammar}", answer)


def test_reference_loop_gives_the_same_answers(work, backend):
    engine, model = backend.engine, load_model(backend.files.folder, backend.hardware)
    for run, ours in zip(
        work.runs, work.ours or map(work.answer_with_ours, work.runs), strict=True
    ):
        for request, answer in zip(run, ours, strict=True):
            decode_one(model, generation := engine.start(request))
            if generation.answer().raw != answer.raw:
                margin = ties.ROUNDING[backend.hardware.dtype].margin
                assert engine.shortfall(request, answer) <= margin
