"""What the modes that learn from `dev.jsonl` share."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from inspect import getfile
from pathlib import Path
from typing import Any, Generic, TypeVar

from ticketproof.answer import Answer
from ticketproof.backends import Identity
from ticketproof.errors import TicketproofError
from ticketproof.files import PACKAGE, digest, library_versions
from ticketproof.modes.base import Mode
from ticketproof.suite import Ticket

DEV_FOLDS = 5
Model = TypeVar("Model")
Stored = TypeVar("Stored")


class Learned(Mode, Generic[Model]):
    """One model for new tickets. To answer dev itself, one for each fold, fitted on the others."""

    uses_chat_model = reads_prompt = False

    @abstractmethod
    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list[Model]:
        """One model for each split."""

    @abstractmethod
    def apply(self, model: Model, texts: Sequence[str]) -> list[Answer]: ...

    def identity(self) -> Identity:
        return Identity("none", self.sources)

    def dependencies(self) -> dict[str, Any]:
        return {"dev": self.sources["dev"]}

    def batch_size(self) -> int:
        return 256

    def check(self) -> list[str]:
        if self.dev and self.inputs.answers_dev and len(self._folds) < 2:
            raise TicketproofError(
                "dev.jsonl needs two different tickets, since none is answered from its own label"
            )
        return []

    def prepare(self) -> list[str]:
        if len(self.models) == 1:
            return []
        return [f"Dev is cut into {len(self.models)} folds, each answered from the others alone."]

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        positions = defaultdict(list)
        for position, text in enumerate(texts):
            positions[self.fold(text)].append(position)
        answers: dict[int, Answer] = {}
        for fold, group in positions.items():
            part = self.apply(self.models[fold], [texts[position] for position in group])
            answers.update(zip(group, part, strict=True))
        return [answers[position] for position in range(len(texts))]

    def encoders_of(self, model: Model) -> Sequence[str]:
        return ()

    def fold(self, text: str) -> int:
        return self._folds.get(text_key(text), 0)

    def stored(
        self,
        kind: type[Stored],
        fit: Callable[[Sequence[Ticket]], Stored],
        splits: Sequence[Sequence[Ticket]],
    ) -> list[Stored]:
        from ticketproof.modes.fitted.storage import fit_once

        who = self.identity()
        key = digest([kind.__name__, who.model, who.details, self.inputs.answers_dev])
        reuse = self.settings.cache and who.repeatable
        return fit_once(key, kind, lambda: list(map(fit, splits)), reuse)

    @cached_property
    def dev(self) -> Sequence[Ticket]:
        try:
            return self.inputs.read_dev()
        except TicketproofError as error:
            raise TicketproofError(
                f"{error} (the mode {self.name} learns from the labelled tickets in dev.jsonl)"
            ) from None

    @cached_property
    def models(self) -> list[Model]:
        if not self.inputs.answers_dev:
            return self.learn([self.dev])
        folds = [(self.fold(ticket.text), ticket) for ticket in self.dev]
        held_out = sorted(set(self._folds.values()))
        return self.learn([[ticket for f, ticket in folds if f != fold] for fold in held_out])

    @cached_property
    def _folds(self) -> dict[str, int]:
        texts = [ticket.text for ticket in self.dev] if self.inputs.answers_dev else []
        return dict(zip(map(text_key, texts), deal(texts, DEV_FOLDS), strict=True))

    @cached_property
    def sources(self) -> dict[str, Any]:
        code = [
            *sorted(PACKAGE.glob("modes/fitted/*.py")),
            Path(__file__),
            Path(getfile(type(self))),
        ]
        return {
            "dev": digest([(ticket.text, ticket.expected) for ticket in self.dev]),
            "contract": self.inputs.contract.digest,
            "fitting": digest([path.read_text("utf-8") for path in code]),
            "libraries": library_versions(),
        }


def text_key(text: str) -> str:
    """The same for copies of a text, which must never teach one another."""
    return digest(text.casefold().split())


def deal(texts: Sequence[str], count: int) -> list[int]:
    """The fold of each text. The folds are even, and copies share one."""
    keys = [text_key(text) for text in texts]
    folds = {key: rank % count for rank, key in enumerate(sorted(set(keys)))}
    return [folds[key] for key in keys]
