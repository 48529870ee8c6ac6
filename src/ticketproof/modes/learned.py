"""What the modes that learn from `dev.jsonl` share."""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from importlib.metadata import version
from inspect import getfile
from pathlib import Path
from typing import Any, Generic, TypeVar

from ticketproof.answer import Answer
from ticketproof.backends import Identity
from ticketproof.errors import TicketproofError
from ticketproof.files import PACKAGE, digest
from ticketproof.fitting.folds import deal, text_key
from ticketproof.modes.base import Mode
from ticketproof.suite import Ticket

DEV_FOLDS = 5
Model = TypeVar("Model")


class Learned(Mode, Generic[Model]):
    """One model for new tickets. To answer dev itself, one for each fold, fitted on the others."""

    @abstractmethod
    def learn(self, splits: Sequence[Sequence[Ticket]]) -> list[Model]:
        """One model for each split."""

    @abstractmethod
    def apply(self, model: Model, texts: Sequence[str]) -> list[Answer]: ...

    def identity(self) -> Identity:
        return Identity("none", self.sources)

    def batch_size(self) -> int:
        return 256

    def check(self) -> list[str]:
        if self.dev and self.task.answers_dev and len(self._folds) < 2:
            raise TicketproofError(
                "dev.jsonl needs two different tickets, since none is answered from its own label"
            )
        return []

    def prepare(self) -> list[str]:
        if len(self.models) == 1:
            return []
        return [f"Dev is cut into {len(self.models)} folds, each answered from the others alone."]

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        start = time.perf_counter()
        positions = defaultdict(list)
        for position, text in enumerate(texts):
            positions[self.fold(text)].append(position)
        answers: dict[int, Answer] = {}
        for fold, group in positions.items():
            part = self.apply(self.models[fold], [texts[position] for position in group])
            answers.update(zip(group, part, strict=True))
        seconds = time.perf_counter() - start
        return [replace(answers[i], seconds=seconds / len(texts)) for i in range(len(texts))]

    def fold(self, text: str) -> int:
        return self._folds.get(text_key(text), 0)

    def stored(
        self,
        kind: type[Model],
        fit: Callable[[Sequence[Ticket]], Model],
        splits: Sequence[Sequence[Ticket]],
    ) -> list[Model]:
        from ticketproof.fitting.storage import fit_once

        who = self.identity()
        key = digest([kind.__name__, who.model, who.details, self.task.answers_dev])
        reuse = self.settings.cache and who.repeatable
        return fit_once(key, kind, lambda: list(map(fit, splits)), reuse)

    @cached_property
    def dev(self) -> Sequence[Ticket]:
        try:
            return self.task.read_dev()
        except TicketproofError as error:
            mode = type(self).__name__.lower()
            raise TicketproofError(
                f"{error} (the mode {mode} learns from the labelled tickets in dev.jsonl)"
            ) from None

    @cached_property
    def models(self) -> list[Model]:
        if not self.task.answers_dev:
            return self.learn([self.dev])
        folds = [(self.fold(ticket.text), ticket) for ticket in self.dev]
        held_out = sorted(set(self._folds.values()))
        return self.learn([[ticket for f, ticket in folds if f != fold] for fold in held_out])

    @cached_property
    def _folds(self) -> dict[str, int]:
        texts = [ticket.text for ticket in self.dev] if self.task.answers_dev else []
        return dict(zip(map(text_key, texts), deal(texts, DEV_FOLDS), strict=True))

    @cached_property
    def sources(self) -> dict[str, Any]:
        code = [*sorted(PACKAGE.glob("fitting/*.py")), Path(__file__), Path(getfile(type(self)))]
        return {
            "dev": digest([(ticket.text, ticket.expected) for ticket in self.dev]),
            "contract": self.task.contract.digest,
            "fitting": digest([path.read_text("utf-8") for path in code]),
            "scikit-learn": version("scikit-learn"),
        }
