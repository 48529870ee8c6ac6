"""What a GPU would be asked to do, counted on any device: `pytest benchmarks/test_counts.py -s`."""

from contextlib import closing
from dataclasses import replace

import pytest

from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend, engine, hardware
from ticketproof.backends.local.attention import Pack
from ticketproof.settings import Settings
from ticketproof.suite import load_suite


@pytest.mark.parametrize("mode", ["constrained", "free"])
def test_with_cudas_sizes(monkeypatch, mode):
    suite, packs, build = load_suite("support"), [], Pack.of
    monkeypatch.setattr(engine, "sizes_for", lambda device: hardware.sizes_for("cuda"))
    monkeypatch.setattr(engine, "wave_bytes", lambda device, weights: 5 << 30)  # as on 24 GB

    def counting(memory, first_slot, shared, pieces, *rest):
        pack = build(memory, first_slot, shared, pieces, *rest)
        common = shared * sum(len(piece.sees) for piece in pieces)
        computed = sum(group.slots.numel() * group.queries.shape[2] for group in pack.groups)
        packs.append((common + sum(piece.sees.sum() for piece in pieces), common + computed))
        return pack

    contract = suite.contract if mode == "constrained" else None
    blank = Request(suite.prompt, "", contract, suite.token_limit)
    requests = [replace(blank, text=ticket.text) for ticket in suite.read("test")]
    with closing(LocalBackend(Settings())) as backend:
        backend.prepare(blank)
        monkeypatch.setattr(Pack, "of", counting)
        first, passes = backend.answer(requests), len(packs)
        unmasked, computed = map(sum, zip(*packs, strict=True))
        backend.engine.forget()
        backend.prepare(blank)
        packs.clear()
        again = backend.answer([replace(r, draft=a) for r, a in zip(requests, first, strict=True)])
    print(f"\n{unmasked / computed:.0%} unmasked; {passes} passes, and {len(packs)} with drafts")
    assert [answer.raw for answer in again] == [answer.raw for answer in first]
