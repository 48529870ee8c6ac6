"""Drafts, shared work and shortlists: each saves work, and none changes an answer."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers.local import CONTRACTS, local_backend, outputs, reference_outputs, requests_for
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.functional import scaled_dot_product_attention

from ticketproof.answer import Answer
from ticketproof.backends import Request
from ticketproof.backends.local import attention, engine, head
from ticketproof.backends.local.hardware import sizes_for
from ticketproof.backends.local.kernels import BlasLinear, PackedLinear, can_prepack
from ticketproof.backends.local.packing import Packer
from ticketproof.decoding import Unconstrained
from ticketproof.suite import load_suite


@pytest.fixture(scope="module")
def backend(tiny_model):
    return local_backend(tiny_model)


@pytest.fixture(scope="module")
def truth(backend):
    return {kind: reference_outputs(backend, requests_for(kind)) for kind in CONTRACTS}


@pytest.fixture
def packs(monkeypatch):
    """Every pass from now on."""
    seen, make = [], attention.Pack.of
    monkeypatch.setattr(attention.Pack, "of", lambda *given: seen.append(make(*given)) or seen[-1])
    return seen


def computed(packs):
    return sum(pack.order.shape[1] for pack in packs)


def drafted(requests, drafts):
    return [replace(r, draft=draft) for r, draft in zip(requests, drafts, strict=True)]


@pytest.mark.parametrize("kind", CONTRACTS)
def test_right_drafts_take_one_pass(tiny_model, backend, truth, packs, kind):
    requests = drafted(requests_for(kind), backend.answer(requests_for(kind)))
    fresh = local_backend(tiny_model)
    fresh.engine.packer._sizes = sizes_for("cuda")
    fresh.prepare(requests[0])
    packs.clear()
    answers = fresh.answer(requests)
    assert (outputs(answers), len(packs)) == (truth[kind], 1)
    assert all(answer.drafted for answer in answers)


@settings(max_examples=30)
@given(st.sampled_from(list(CONTRACTS)), st.data())
def test_no_draft_changes_an_answer(backend, truth, kind, data):
    def spoiled(raw):
        cut, text = data.draw(st.integers(0, len(raw))), data.draw(st.text(max_size=3))
        ids = st.none() | st.lists(st.integers(-2, 2000), max_size=5).map(tuple)
        edited = st.sampled_from([raw[:cut], raw[:cut] + text + raw[cut:], raw * 50, "\ud800"])
        return Answer(data.draw(edited), "eos", token_ids=data.draw(ids))

    backend.engine.packer.forget()
    requests = drafted(requests_for(kind), [spoiled(raw) for raw, _ in truth[kind]])
    assert outputs(backend.answer(requests)) == truth[kind]


def test_half_precision_takes_no_shortcut_since_it_would_round_otherwise(tiny_model, packs):
    half, requests = local_backend(tiny_model, "bfloat16"), requests_for("trie")
    half.prepare(requests[0])
    packs.clear()
    first, shapes = half.answer(requests), [pack.order.shape for pack in packs]
    again = half.answer(drafted(requests, first))
    assert [pack.order.shape for pack in packs] == shapes * 2
    assert not any(answer.drafted for answer in again)


def test_a_second_mode_reads_no_ticket_again_but_is_charged_for_it(backend, truth, packs):
    texts = [f"{n}: the printer is late. " * 12 for n in range(4)]
    backend.answer(requests_for("free", texts))
    first = computed(packs)
    packs.clear()
    answers = backend.answer(requests_for("trie", texts))
    assert computed(packs) < first / 3
    assert outputs(answers) == reference_outputs(backend, requests_for("trie", texts))
    assert 0 < backend.engine.packer.seconds_saved < sum(answer.seconds for answer in answers)


@settings(max_examples=10)
@given(st.lists(st.sampled_from(list(CONTRACTS)), min_size=2, max_size=4), st.integers(1, 600))
def test_modes_in_any_order_and_waves_of_any_size(backend, truth, kinds, room):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backend.engine, "wave_tokens", room)
        for kind in kinds:
            assert outputs(backend.answer(requests_for(kind))) == truth[kind]


def test_a_batch_that_was_interrupted_leaves_nothing_half_computed(backend, truth, monkeypatch):
    backend.prepare(requests_for("trie")[0])
    backend.engine.packer.forget()
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Packer, "_forward", lambda *_: 1 / 0)
        backend.answer(requests_for("trie"))
    assert outputs(backend.answer(requests_for("trie"))) == truth["trie"]


@pytest.mark.parametrize("kind", CONTRACTS)
def test_a_close_choice_is_made_from_the_ticket_alone(backend, truth, monkeypatch, kind):
    run = Packer.run

    def noisy(self, spans, alone=False):
        hidden = run(self, spans, alone)
        return hidden if alone else hidden + torch.randn_like(hidden)

    monkeypatch.setattr(Packer, "run", noisy)
    assert outputs(backend.answer(requests_for(kind))) != truth[kind]
    monkeypatch.setattr(engine, "_CLOSE", 1e9)
    assert outputs(backend.answer(requests_for(kind))) == truth[kind]


@pytest.mark.parametrize("kind", CONTRACTS)
@pytest.mark.parametrize("length", [1, 16])
def test_shortlists_give_the_reference_loops_answers(backend, truth, monkeypatch, kind, length):
    monkeypatch.setattr(head, "_FEW", 3)
    monkeypatch.setattr(head, "_SHORTLIST", length)
    assert outputs(backend.answer(requests_for(kind))) == truth[kind]
    monkeypatch.setattr(backend.engine, "reach", 0)  # the padded path
    assert outputs(backend.answer(requests_for(kind))) == truth[kind]


@given(st.integers(0, 1000), st.sampled_from([1e-4, 1e-2, 1]))
def test_the_screen_rules_out_no_winner(seed, spread):
    if not can_prepack(torch.empty(0).bfloat16()):
        pytest.skip("this CPU has no bfloat16 products, and so no screen")
    random = torch.Generator().manual_seed(seed)
    weight = torch.randn(64, generator=random) + spread * torch.randn(300, 64, generator=random)
    hidden = torch.randn(8, 64, generator=random)
    tokens, ceilings = head.Screen(weight).best(hidden)
    assert ((hidden @ weight.T).scatter(1, tokens, -torch.inf).amax(1) <= ceilings).all()


def test_the_first_of_equal_tokens_wins_beyond_the_shortlist():
    [choice] = head.Given(1).choose(torch.zeros(1, 5000), [Unconstrained(5000)])
    assert choice == (0, 0)


@pytest.mark.parametrize("most", [1, 1 << 22])
def test_a_gpus_attention_is_torchs_own(monkeypatch, most):
    monkeypatch.setattr(attention, "_FLASH", "absent")
    monkeypatch.setattr(attention, "_MOST_PAIRS", most)
    queries, memory = torch.randn(3, 2, 6, 8), torch.randn(3, 5, 2, 2, 8)
    mask, (keys, values) = torch.randn(3, 1, 6, 5), memory.permute(2, 0, 3, 1, 4)
    output, weight = attention._part(queries, memory, mask, 0.3, None)
    expected = scaled_dot_product_attention(queries, keys, values, mask, scale=0.3)
    torch.testing.assert_close(output, expected)
    torch.testing.assert_close(weight, (0.3 * queries @ keys.mT + mask).logsumexp(-1))


def test_with_a_gpus_sizes_little_attention_is_masked(backend, monkeypatch, packs):
    monkeypatch.setattr(backend.engine, "packer", Packer(backend.engine.model, sizes_for("cuda")))
    suite = load_suite("support")
    backend.answer([Request(suite.prompt, t.text, None, 4) for t in suite.read("dev")])
    masks = [group.mask.isfinite().numpy() for pack in packs for group in pack.groups]
    assert sum(map(np.sum, masks)) > 0.25 * sum(map(np.size, masks))  # before the unmasked prompt


def test_a_wave_that_did_not_fit_is_not_tried_again(tiny_model, monkeypatch):
    backend, run, failures = local_backend(tiny_model), Packer.run, []

    def cramped(self, spans, **options):
        if len(spans) > 4:
            failures.append(len(spans))
            raise torch.OutOfMemoryError
        return run(self, spans, **options)

    monkeypatch.setattr(Packer, "run", cramped)
    for word in "ab":
        answers = backend.answer(requests_for("trie", [f"{n} {word}" for n in range(8)]))
        assert not any(answer.error for answer in answers)
    assert failures == [8]


@pytest.mark.parametrize("rows", [1, 41, 300])
@pytest.mark.parametrize("kind", [BlasLinear, PackedLinear])
def test_both_quick_layers_give_torchs_products_whichever_this_cpu_takes(kind, rows):
    if not can_prepack(torch.empty(0)):
        pytest.skip("this machine keeps the plain layers")
    torch.manual_seed(0)
    plain, x = torch.nn.Linear(24, 16).requires_grad_(False), torch.randn(1, rows, 24)
    quick = kind(plain.weight, plain.bias)
    gated = quick.times(x, quick.forward(x, "swish"))
    torch.testing.assert_close(gated, torch.nn.functional.silu(plain(x)) * plain(x))
