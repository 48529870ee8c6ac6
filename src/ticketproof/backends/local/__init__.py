"""Answers from a transformers model. torch is imported only once something must be computed."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.backends import Identity, Request
from ticketproof.backends.local.hardware import Hardware, choose_hardware, release_memory, sizes_for
from ticketproof.backends.local.ties import coarser
from ticketproof.backends.store import ModelFiles, count_parameters, locked_models, obtain
from ticketproof.errors import TicketproofError
from ticketproof.files import library_versions
from ticketproof.settings import DEFAULT_MODEL, Settings

if TYPE_CHECKING:
    from ticketproof.backends.local.engine import Engine


class LocalBackend:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @cached_property
    def hardware(self) -> Hardware:
        device = self._device  # first, so that a mistyped name costs no download
        return choose_hardware(device, self._settings.dtype, count_parameters(self.files.files))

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
            "libraries": library_versions(),
        }
        return Identity(self.files.name, details)

    def batch_size(self) -> int:
        return sizes_for(self._device).batch

    def check(self, sample: Request) -> list[str]:
        from ticketproof.decoding import check_contract

        if sample.contract:
            check_contract(sample.contract)
        return []

    def prepare(self, sample: Request) -> None:
        self.engine.prepare(sample)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return self.engine.answer(requests)

    def is_tie(self, request: Request, answers: Sequence[Answer], recorded_dtype: str) -> bool:
        margin = coarser(recorded_dtype, self.hardware.dtype).margin
        return all(self.engine.shortfall(request, answer) <= margin for answer in answers)

    def close(self) -> None:
        if self.__dict__.pop("engine", None):
            release_memory()

    @cached_property
    def _device(self) -> str:
        return choose_hardware(self._settings.device, self._settings.dtype).device
