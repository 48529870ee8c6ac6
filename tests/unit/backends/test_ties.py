import math
from dataclasses import replace

import pytest
from helpers.local import local_backend, outputs, requests_for, shift_positions

from ticketproof.answer import Answer
from ticketproof.decoding.trie import Trie
from ticketproof.modes import open_mode
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

SUITE = replace(load_suite("support"), prompt="Label the ticket.", token_limit=40)
TEXTS = [ticket.text[:60] for ticket in SUITE.read("dev")[:8]]


def mode_of(name, folder):
    return open_mode(name, SUITE, local_backend(folder), Settings())


def changes(mode, recorded, dtype):
    """For each changed answer, whether it passes as a tie."""
    return [
        mode.is_tie(text, old, new, dtype)
        for text, old, new in zip(TEXTS, recorded, mode.answer(TEXTS), strict=True)
        if outputs([old]) != outputs([new])
    ]


@pytest.fixture(params=["free", "constrained"])
def mode(request, tiny_model):
    return mode_of(request.param, tiny_model)


def test_an_answer_replays_on_the_reference_path(mode):
    for text, answer in zip(TEXTS, mode.answer(TEXTS), strict=True):
        assert mode.backend.engine.shortfall(mode.request(text), answer) < 1e-4
        flipped = "eos" if answer.finish_reason == "length" else "length"
        other = replace(answer, finish_reason=flipped)
        assert mode.backend.engine.shortfall(mode.request(text), other) == math.inf


def test_noise_is_a_tie_only_for_a_dtype_coarse_enough_to_explain_it(tiny_model):
    noisy = mode_of("free", tiny_model)
    noisy.backend.engine.model.lm_head.weight[::2] *= 1.02
    recorded = noisy.answer(TEXTS)
    mode = mode_of("free", tiny_model)
    assert set(changes(mode, recorded, "bfloat16")) == {True}
    assert set(changes(mode, recorded, "float32")) == {False}


def test_shifted_positions_are_not_a_tie(mode, monkeypatch):
    recorded = mode.answer(TEXTS)
    shift_positions(mode.backend, monkeypatch)
    assert False in changes(mode, recorded, "bfloat16")


def test_a_fault_in_the_fast_path_is_caught_even_if_the_recorded_answer_replays(mode):
    recorded = mode.answer(TEXTS[:1])[0]
    wrong = next(a for a in mode.answer(TEXTS) if a.raw != recorded.raw)
    assert mode.is_tie(TEXTS[0], recorded, recorded, "float32")
    assert not mode.is_tie(TEXTS[0], recorded, wrong, "float32")


def test_a_wrong_mask_is_not_a_tie(tiny_model):
    mode = mode_of("constrained", tiny_model)
    recorded = mode.answer(TEXTS)
    engine = mode.backend.engine
    others = set(SUITE.contract.answers(48)) - {answer.raw for answer in recorded}
    engine.first_state = lambda _: Trie.of(map(engine.vocabulary.encode, others), {2})
    assert changes(mode, recorded, "bfloat16") == [False] * len(TEXTS)


def test_the_allowance_follows_the_dtype_and_stays_well_below_everything(tiny_model):
    mode = mode_of("constrained", tiny_model)
    answers = [Answer("", "eos", answer_tokens=20)] * 200
    assert mode.tie_allowance(answers, ["float32"]) <= 2
    assert 10 <= mode.tie_allowance(answers, ["float32", "bfloat16"]) <= 50


def test_an_answer_past_the_token_limit_is_no_tie_and_is_not_replayed(tiny_model, monkeypatch):
    backend = local_backend(tiny_model)
    monkeypatch.setattr(backend.engine, "_replay", None)
    assert not backend.is_tie(requests_for("free")[0], [Answer("and more " * 99, "eos")], "float32")
