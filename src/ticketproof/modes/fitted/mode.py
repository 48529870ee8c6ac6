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
from ticketproof.files import PACKAGE, digest, library_versions
from ticketproof.modes.fitted import ENCODERS
from ticketproof.modes.fitted.labels import is_named, listed_labels, listed_tags
from ticketproof.modes.learned import Learned
from ticketproof.settings import DEFAULT_MODEL
from ticketproof.suite import Ticket

if TYPE_CHECKING:
    from ticketproof.modes.fitted.encoders import Encode, Encoder, Encoders
    from ticketproof.modes.fitted.model import FittedModel, LanguageModel
    from ticketproof.modes.fitted.prototypes import Prototypes

SMALL_DEV = 200
_TIE_ODDS = 1.5  # how much likelier than another an answer may be by rounding alone
_TIE_SHARE = 0.03
_TIE_GAP = 0.002  # between the confidences of two answers that changed places


class Fitted(Learned["FittedModel | Prototypes"]):
    reads_prompt = True  # for the fields that it asks a language model about

    def identity(self) -> Identity:
        details = self.sources | asdict(self._hardware) | self.dependencies()
        details |= {
            "encoders": {name: locked_models()[name].revision for name in ENCODERS},
            "scored": list(self.inputs.contract.scored),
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
        found = super().dependencies() | {"precision": self.inputs.precision}
        if self._live:
            found["dev"] = digest([found["dev"], [(t.text, t.expected) for t in self._live]])
        return found

    def check(self) -> list[str]:
        return super().check() + (self.backend.check(self._blank) if self._askable else [])

    def prepare(self) -> list[str]:
        from ticketproof.modes.fitted.prototypes import NOTE, Prototypes

        notes = [NOTE]
        for model in reversed(self.models):
            for name in self.encoders_of(model):
                self._encoder(name)
            if not isinstance(model, Prototypes):
                notes = model.notes
                if model.examples:
                    self._language_model.prepare()
        if folds := super().prepare():
            return [*folds, *(f"First fold: {note}" for note in notes)]
        return notes

    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list["FittedModel | Prototypes"]:
        from ticketproof.modes.fitted.model import FittedModel
        from ticketproof.modes.fitted.prototypes import Prototypes
        from ticketproof.modes.fitted.training import train

        inputs, encoders = self.inputs, self.remembering_encoders()
        if not self.dev:
            return [
                *self.stored(Prototypes, lambda _: Prototypes.fit(inputs.contract, encoders), [()])
            ]
        given = (inputs, self._live, encoders, self._language_model, self._askable)
        return [*self.stored(FittedModel, lambda dev: train(dev, *given), splits)]

    def remembering_encoders(self) -> "Encoders":
        from ticketproof.modes.fitted.memory import Memory

        def remembering(name: str) -> "Encode":
            code = (PACKAGE / "modes/fitted/encoders.py").read_text("utf-8")
            key = [locked_models()[name].revision, asdict(self._hardware), code, library_versions()]
            return Memory(partial(self._encoder, name), digest(key), self.settings.cache).encode

        return cache(remembering)

    def apply(self, model: "FittedModel | Prototypes", texts: Sequence[str]) -> list[Answer]:
        from ticketproof.modes.fitted.prototypes import Prototypes

        contract = self.inputs.contract
        if isinstance(model, Prototypes):
            return model.answer(texts, contract, lambda name: self._encoder(name).encode)
        return model.answer(
            texts, contract, self._encoder(model.encoder).encode, self._language_model
        )

    def encoders_of(self, model: "FittedModel | Prototypes") -> Sequence[str]:
        return [model.encoder] if hasattr(model, "encoder") else ENCODERS

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        from ticketproof.modes.fitted.model import FittedModel, chances
        from ticketproof.modes.fitted.novelty import NULL_SHARE

        contract, model = self.inputs.contract, self.models[self.fold(text)]
        old, new = contract.read(recorded.raw), contract.read(today.raw)
        if recorded.problem(contract) or today.problem(contract):
            return False
        if not isinstance(model, FittedModel):
            sure = [each.confidence.ticket or 0 for each in (recorded, today) if each.confidence]
            return max(sure) <= 0.5 and max(sure) - min(sure) <= _TIE_GAP
        encode = self._encoder(model.encoder).encode
        [ticket] = model.weigh([text], contract, encode, self._language_model)
        then, now = (
            math.prod(chances(each.value, ticket.options, contract)) for each in (old, new)
        )
        if (novelty := model.novelty) and novelty.nullable and not (then and now):
            known = novelty.has_label(ticket.familiarity, NULL_SHARE)
            then, now = 1 - known, known * max(then, now)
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
        fields = [name for name in contract.fields if self.dev and not listed_tags(name, contract)]
        chosen = settings.model not in (None, DEFAULT_MODEL) and len(self.dev) <= SMALL_DEV
        if settings.servers or chosen:
            return fields
        return [name for name in fields if listed_labels(name, contract) is None]

    @cached_property
    def dev(self) -> Sequence[Ticket]:
        """No tickets will do, where the labels' names say what they are."""
        if not self.inputs.expects_dev and is_named(self.inputs.contract):
            return ()
        return super().dev

    @cached_property
    def _live(self) -> Sequence[Ticket]:
        return self.inputs.read_calibration() if self.dev else ()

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
