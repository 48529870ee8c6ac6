"""`fitted`: learns from dev, and says which tickets a person should see."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, cached_property, partial
from importlib.metadata import version
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.backends import Identity, Request
from ticketproof.backends.local.hardware import Hardware, choose_hardware
from ticketproof.files import digest
from ticketproof.fitting import ENCODERS
from ticketproof.fitting.labels import listed_labels
from ticketproof.models import locked_models
from ticketproof.modes.learned import Learned
from ticketproof.scoring.verdict import read
from ticketproof.settings import DEFAULT_MODEL
from ticketproof.suite import Ticket

if TYPE_CHECKING:
    from ticketproof.fitting.encoders import Encoder
    from ticketproof.fitting.examples import LanguageModel
    from ticketproof.fitting.model import FittedModel

SMALL_DEV = 200
_TIE_ODDS = 1.5  # how much likelier than another an answer may be by rounding alone
_TIE_SHARE = 0.03
_LIBRARIES = ("torch", "transformers", "tokenizers", "text2num", "llguidance")


class Fitted(Learned["FittedModel"]):
    def identity(self) -> Identity:
        details = self.sources | asdict(self._hardware)
        details |= {
            "encoders": {name: locked_models()[name].revision for name in ENCODERS},
            "precision": self.task.precision,
            "libraries": {name: version(name) for name in _LIBRARIES},
        }
        if not self._askable:
            return Identity("encoder", details)
        locked = locked_models().get(self.settings.model or DEFAULT_MODEL)
        if locked and locked.kind == "chat" and not self.settings.servers:
            model = Identity(locked.name, {"revision": locked.revision})  # it may never be fetched
        else:
            model = self.backend.identity()
        asking = {"prompt": digest(self.task.prompt), "token_limit": self.task.token_limit}
        details["language_model"] = {**model.details, **asking}
        return Identity(model.model, details, model.repeatable)

    def check(self) -> list[str]:
        return super().check() + (self.backend.check(self.task.contract) if self._askable else [])

    def prepare(self) -> list[str]:
        for model in self.models:
            self._encoder(model.encoder)
            if model.examples:
                self._language_model.prepare()
        if folds := super().prepare():
            return [*folds, *(f"First fold: {note}" for note in self.models[0].notes)]
        return self.models[0].notes

    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list["FittedModel"]:
        from ticketproof.fitting.encoders import Memory
        from ticketproof.fitting.model import FittedModel
        from ticketproof.fitting.training import train

        task, model = self.task, self._language_model
        encoders = {name: Memory(partial(self._encoder, name)).encode for name in ENCODERS}
        return self.stored(
            FittedModel,
            lambda dev: train(dev, task.contract, task.precision, encoders, model, self._askable),
            splits,
        )

    def apply(self, model: "FittedModel", texts: Sequence[str]) -> list[Answer]:
        encoder = self._encoder(model.encoder)
        return model.answer(texts, self.task.contract, encoder, self._language_model)

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        from ticketproof.fitting.model import chances

        contract, model = self.task.contract, self.models[self.fold(text)]
        old, new = read(recorded.raw, contract), read(today.raw, contract)
        if old.problem or new.problem or recorded.finish_reason != today.finish_reason:
            return False
        encoder = self._encoder(model.encoder)
        [(options, _)] = model.options([text], contract, encoder, self._language_model)
        then, now = (math.prod(chances(each.value, options, contract)) for each in (old, new))
        return max(then, now) <= _TIE_ODDS * min(then, now)

    def tie_allowance(self, answers: Sequence[Answer], recorded_dtype: str) -> int:
        return 2 + int(_TIE_SHARE * len(answers))

    @cached_property
    def _askable(self) -> list[str]:
        """The fields in which the language model may be tried.

        At choosing from a list the default model is far behind the heads, but the user's own may
        not be.
        """
        contract, settings = self.task.contract, self.settings
        chosen = settings.model not in (None, DEFAULT_MODEL) and len(self.dev) <= SMALL_DEV
        if settings.servers or chosen:
            return list(contract.fields)
        return [name for name in contract.fields if listed_labels(name, contract) is None]

    @cached_property
    def _hardware(self) -> Hardware:
        return choose_hardware(self.settings.device, self.settings.dtype)

    @cached_property
    def _encoder(self) -> "Callable[[str], Encoder]":
        from ticketproof.fitting.encoders import Encoder

        return cache(lambda name: Encoder(name, self._hardware))

    @cached_property
    def _language_model(self) -> "LanguageModel":
        from ticketproof.fitting.examples import LanguageModel

        task = self.task
        return LanguageModel(
            self.backend, Request(task.prompt, "Hello.", task.contract, task.token_limit)
        )
