"""`fitted`: learns from dev, and says which tickets a person should see."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, cached_property, partial
from typing import TYPE_CHECKING, Any

from ticketproof.answer import Answer
from ticketproof.backends import Identity, Request
from ticketproof.backends.local.hardware import Hardware, choose_hardware
from ticketproof.backends.store import locked_models
from ticketproof.files import digest
from ticketproof.modes.fitted import ENCODERS
from ticketproof.modes.fitted.labels import listed_labels
from ticketproof.modes.learned import Learned
from ticketproof.settings import DEFAULT_MODEL
from ticketproof.suite import Ticket

if TYPE_CHECKING:
    from ticketproof.modes.fitted.encoders import Encoder
    from ticketproof.modes.fitted.model import FittedModel, LanguageModel

SMALL_DEV = 200
_TIE_ODDS = 1.5  # how much likelier than another an answer may be by rounding alone
_TIE_SHARE = 0.03


class Fitted(Learned["FittedModel"]):
    reads_prompt = True  # for the fields that it asks a language model about

    def identity(self) -> Identity:
        details = self.sources | asdict(self._hardware)
        details |= {
            "encoders": {name: locked_models()[name].revision for name in ENCODERS},
            "precision": self.inputs.precision,
        }
        if not self._askable:
            return Identity("encoder", details)
        locked = locked_models().get(self.settings.model or DEFAULT_MODEL)
        if locked and locked.kind == "chat" and not self.settings.servers:
            model = Identity(locked.name, {"revision": locked.revision})  # it may never be fetched
        else:
            model = self.backend.identity()
        asking = {"prompt": digest(self.inputs.prompt), "token_limit": self.inputs.token_limit}
        details["language_model"] = {**model.details, **asking}
        return Identity(model.model, details, model.repeatable)

    def dependencies(self) -> dict[str, Any]:
        return super().dependencies() | {"precision": self.inputs.precision}

    def check(self) -> list[str]:
        return super().check() + (self.backend.check(self._blank) if self._askable else [])

    def prepare(self) -> list[str]:
        for model in self.models:
            self._encoder(model.encoder)
            if model.examples:
                self._language_model.prepare()
        if folds := super().prepare():
            return [*folds, *(f"First fold: {note}" for note in self.models[0].notes)]
        return self.models[0].notes

    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list["FittedModel"]:
        from ticketproof.modes.fitted.encoders import Memory
        from ticketproof.modes.fitted.model import FittedModel
        from ticketproof.modes.fitted.training import train

        inputs, model = self.inputs, self._language_model
        encoders = {name: Memory(partial(self._encoder, name)).encode for name in ENCODERS}
        return self.stored(
            FittedModel,
            lambda dev: train(
                dev, inputs.contract, inputs.precision, encoders, model, self._askable
            ),
            splits,
        )

    def apply(self, model: "FittedModel", texts: Sequence[str]) -> list[Answer]:
        encoder = self._encoder(model.encoder)
        return model.answer(texts, self.inputs.contract, encoder, self._language_model)

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        from ticketproof.modes.fitted.model import chances

        contract, model = self.inputs.contract, self.models[self.fold(text)]
        old, new = contract.read(recorded.raw), contract.read(today.raw)
        if recorded.problem(contract) or today.problem(contract):
            return False
        encoder = self._encoder(model.encoder)
        [(options, _)] = model.options([text], contract, encoder, self._language_model)
        then, now = (math.prod(chances(each.value, options, contract)) for each in (old, new))
        return max(then, now) <= _TIE_ODDS * min(then, now)

    @classmethod
    def tie_allowance(cls, answers: Sequence[Answer], dtypes: Sequence[str]) -> int:
        return 2 + int(_TIE_SHARE * len(answers))

    @cached_property
    def _askable(self) -> list[str]:
        """The fields in which the language model may be tried.

        At choosing from a list the default model is far behind the heads, but the user's own may
        not be.
        """
        contract, settings = self.inputs.contract, self.settings
        chosen = settings.model not in (None, DEFAULT_MODEL) and len(self.dev) <= SMALL_DEV
        if settings.servers or chosen:
            return list(contract.fields)
        return [name for name in contract.fields if listed_labels(name, contract) is None]

    @cached_property
    def _hardware(self) -> Hardware:
        return choose_hardware(self.settings.device, self.settings.dtype)

    @cached_property
    def _encoder(self) -> "Callable[[str], Encoder]":
        from ticketproof.modes.fitted.encoders import Encoder

        return cache(lambda name: Encoder(name, self._hardware))

    @cached_property
    def _language_model(self) -> "LanguageModel":
        from ticketproof.modes.fitted.model import LanguageModel

        return LanguageModel(self.backend, self._blank)

    @property
    def _blank(self) -> Request:
        return Request(self.inputs.prompt, "Hello.", self.inputs.contract, self.inputs.token_limit)
