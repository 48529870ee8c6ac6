"""A device against the CPU and the reference loop: `pytest -m device --ticket-device cuda`.

`--ticket-model` applies. It needs no peer, no snapshot and no compiler.
"""

import random
from contextlib import closing
from dataclasses import replace

import pytest
import torch
from helpers.learning import TOPIC, Workshop, ready, save_encoder, topic_rows
from helpers.local import outputs, reference_outputs

from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

pytestmark = pytest.mark.device

SUPPORT = load_suite("support")
MODES = {"free": (None, False), "constrained": (SUPPORT.contract, False)}
MODES |= {"scored": (SUPPORT.contract, True)}
SAMPLE = 6  # tickets that also take the slow paths


@pytest.fixture(scope="module", autouse=True)
def no_compiler():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CC", "CXX"):  # Triton and torch.compile ask these first
            patch.setenv(name, "false")
        yield


@pytest.fixture(scope="module")
def settings(pytestconfig):
    [model] = pytestconfig.getoption("ticket_model") or [None]
    return Settings(model, pytestconfig.getoption("ticket_device") or "auto", "float32")


@pytest.fixture(scope="module")
def backend(settings):
    with closing(LocalBackend(settings)) as opened:
        yield opened


@pytest.fixture(scope="module")
def cpu(settings):
    with closing(LocalBackend(replace(settings, device="cpu"))) as opened:
        yield opened


@pytest.fixture(scope="module", params=MODES)
def batch(request, backend):
    """As many tickets as the device takes at once, some of them long."""
    texts, dice = [ticket.text for ticket in SUPPORT.read("dev")], random.Random(0)
    lengths = [1 + 12 * (n % 50 == 1) + n % 2 for n in range(backend.batch_size())]
    contract, ranked = MODES[request.param]
    blank = Request(SUPPORT.prompt, "", contract, 64 if contract else 24, ranked=ranked)
    return [replace(blank, text=" ".join(dice.sample(texts, length))) for length in lengths]


@pytest.fixture(scope="module")
def answers(backend, batch):
    found = backend.answer(batch)
    assert [answer.error for answer in found if answer.error] == []
    return found


def assert_same(judge, batch, answers, others, dtype="float32"):
    for request, answer, other in zip(batch, answers, others, strict=False):
        assert answer.raw == other.raw or judge.is_tie(request, (answer, other), dtype)


def test_a_full_batch_gives_the_cpus_answers(cpu, batch, answers):
    assert len({answer.raw for answer in answers}) > 1, "it ignores tickets, which proves nothing"
    assert_same(cpu, batch, answers, cpu.answer(batch[:SAMPLE]))


def test_it_gives_the_reference_loops_answers(backend, batch, answers):
    for request, answer in zip(batch[:SAMPLE], answers, strict=False):
        if request.ranked or reference_outputs(backend, [request]) != outputs([answer]):
            assert backend.is_tie(request, [answer], "float32")


def test_no_neighbour_or_draft_changes_an_answer(backend, batch, answers):
    drafts = answers[::2] + answers[1::2]  # nearly all another ticket's
    again = [replace(request, draft=d) for request, d in zip(batch, drafts, strict=True)]
    backend.engine.forget()
    assert_same(backend, batch, answers, backend.answer(again[::-1])[::-1])


def test_the_padded_path(backend, batch, answers, monkeypatch):
    monkeypatch.setattr(backend.engine, "reach", 0)
    part = batch[: 2 if batch[0].ranked else len(batch) // 8]  # `scored` then goes token by token
    assert_same(backend, batch, answers, backend.answer(part))


def test_half_precision_is_within_its_margin(settings, backend, batch, answers):
    with closing(LocalBackend(replace(settings, dtype="bfloat16"))) as half:
        assert_same(backend, batch, answers, half.answer(batch[:SAMPLE]), "bfloat16")


def test_a_batch_that_does_not_fit_is_split(backend, batch, answers, monkeypatch):
    if (device := torch.device(backend.hardware.device)).type != "cuda":
        pytest.skip("only CUDA's memory can be capped")
    monkeypatch.setattr(backend.engine, "wave_tokens", room := backend.engine.wave_tokens)
    backend.engine.packer.release()
    torch.cuda.empty_cache()
    share = (torch.cuda.memory_reserved(device) + (400 << 20)) / torch.cuda.mem_get_info(device)[1]
    torch.cuda.set_per_process_memory_fraction(share, device.index)
    try:
        cramped = backend.answer(batch)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0, device.index)
    assert backend.engine.wave_tokens < room
    assert_same(backend, batch, answers, cramped)


def test_fitted_gives_the_cpus_answers(settings, tmp_path, monkeypatch):
    encoder = save_encoder(tmp_path / "encoder")
    monkeypatch.setattr("ticketproof.modes.fitted.encoders.obtain", lambda name: encoder)
    rows = [
        (f"{text} order {100 + 7 * n}", expected | {"order": 100 + 7 * n})
        for n, (text, expected) in enumerate(topic_rows(400))
    ]
    suite = Workshop(tmp_path).suite(TOPIC | {"order": {"type": "integer"}}, rows[:100])
    ours, cpus = (
        ready("fitted", suite, device=device).answer([text for text, _ in rows[100:]])
        for device in (settings.device, "cpu")
    )
    assert outputs(ours) == outputs(cpus)
    assert [a.confidence.ticket for a in ours] == pytest.approx(
        [a.confidence.ticket for a in cpus], abs=0.01
    )
