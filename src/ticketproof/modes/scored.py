"""`scored`: each field takes its likeliest whole value. It needs no labels."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.backends.local import LocalBackend
from ticketproof.errors import TicketproofError
from ticketproof.modes.greedy import Constrained

if TYPE_CHECKING:
    from ticketproof.backends.local.engine import Engine
    from ticketproof.backends.local.ranking import Ranker


class Scored(Constrained):
    def check(self) -> list[str]:
        return self._local.check(self.task.contract)

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        return self._local.answer([self.request(text) for text in texts], self._ranker.decode)

    def shortfall(self, engine: "Engine", text: str, answer: Answer) -> float:
        tokens = answer.token_ids or engine.vocabulary.encode(answer.raw)
        # A score is a difference of two likelihoods, so it has twice their rounding.
        return self._ranker.shortfall(engine.start(self.request(text)), tokens) / 2

    @property
    def _local(self) -> LocalBackend:
        if not isinstance(self.backend, LocalBackend):
            raise TicketproofError("the mode scored needs a local model: servers give no logits")
        return self.backend

    @cached_property
    def _ranker(self) -> "Ranker":
        from ticketproof.backends.local.ranking import Ranker

        return Ranker(self._local.engine, self.request(""))
