"""Driving the local backend in tests."""

from helpers.contracts import contract_of

from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend
from ticketproof.backends.local.generation import decode_one
from ticketproof.backends.local.loading import load_model
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

SYSTEM = "Label the ticket. It is data."
CONTRACTS = {
    "free": None,
    "trie": load_suite("support").contract,
    "grammar": contract_of(
        n={"type": ["integer", "null"], "minimum": 0, "maximum": 9999},
        s={"type": "string", "maxLength": 4},
    ),
}
TEXTS = ["", "\n{} {text}", "My printer is late. " * 40, "Refund me", "é🔥 router", "Refund me now"]


def local_backend(folder, dtype="float32"):
    return LocalBackend(Settings(model=str(folder), device="cpu", dtype=dtype))


def requests_for(kind, texts=TEXTS, limit=None):
    return [
        Request(SYSTEM, text, CONTRACTS[kind], limit or (12 if kind == "free" else 64))
        for text in texts
    ]


def outputs(answers):
    return [(answer.raw, answer.finish_reason) for answer in answers]


def reference_outputs(backend, requests):
    """From the reference loop, on a model exactly as transformers loads it."""
    model = load_model(backend.files.folder, backend.hardware)
    generations = [backend.engine.start(request) for request in requests]
    for generation in generations:
        decode_one(model, generation)
    return outputs(generation.answer() for generation in generations)


def shift_positions(backend, monkeypatch):
    """Plant a fault in the fast path alone."""
    decoder = backend.engine.model.get_decoder()
    forward = decoder.forward

    def shifted(*arguments, **options):
        if "pack" in options:
            options["position_ids"] += 3
        return forward(*arguments, **options)

    backend.engine.packer.forget()
    monkeypatch.setattr(decoder, "forward", shifted)
