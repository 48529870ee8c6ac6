"""The local backend. It imports torch only once something must be computed."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.backends.base import Identity, Request
from ticketproof.backends.local.hardware import Hardware, choose_hardware
from ticketproof.backends.local.sizes import sizes_for
from ticketproof.errors import TicketproofError
from ticketproof.models import ModelFiles, count_parameters, locked_models, obtain
from ticketproof.settings import DEFAULT_MODEL, Settings
from ticketproof.suite import Contract

if TYPE_CHECKING:
    from ticketproof.backends.local.engine import Decoder, Engine

_LIBRARIES = ("torch", "transformers", "tokenizers", "llguidance")


class LocalBackend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def hardware(self) -> Hardware:
        settings = self._settings
        choose_hardware(settings.device, settings.dtype)  # a mistyped name costs no download
        return choose_hardware(settings.device, settings.dtype, count_parameters(self.files.files))

    @cached_property
    def files(self) -> ModelFiles:
        name = self._settings.model or DEFAULT_MODEL
        kind = locked_models()[name].kind if name in locked_models() else "chat"
        if kind == "gguf" or name.lower().endswith(".gguf"):
            raise TicketproofError(f"{name} is a GGUF model: name llama.cpp as the server")
        if kind == "encoder":
            raise TicketproofError(f"{name} is a sentence encoder, and cannot write answers")
        return obtain(name)

    @cached_property
    def engine(self) -> "Engine":
        from ticketproof.backends.local.engine import Engine

        return Engine(self.files.folder, self.hardware)

    def identity(self) -> Identity:
        details = asdict(self.hardware) | {
            "revision": self.files.revision,
            "weights": self.files.digest(),
            "libraries": {name: version(name) for name in _LIBRARIES},
        }
        return Identity(self.files.name, details)

    def batch_size(self) -> int:
        return sizes_for(self.hardware.device).batch

    def check(self, contract: Contract) -> list[str]:
        from ticketproof.decoding import check_contract

        check_contract(contract)
        return []

    def prepare(self, sample: Request) -> None:
        self.engine.first_state(sample.contract)

    def answer(self, requests: Sequence[Request], decode: "Decoder | None" = None) -> list[Answer]:
        engine = self.engine
        start = time.perf_counter()
        answers = engine.answer(requests, decode)  # ends on the CPU, so the device is done
        share = (time.perf_counter() - start) / max(1, len(answers))
        return [replace(answer, seconds=share) for answer in answers]

    def close(self) -> None:
        self.__dict__.pop("engine", None)
