"""`free` and `constrained`: the two studies' modes, with one prompt and greedy decoding."""

from collections.abc import Sequence

from ticketproof.answer import Answer
from ticketproof.backends import Request
from ticketproof.modes.base import Mode


class Constrained(Mode):
    def check(self) -> list[str]:
        return self.backend.check(self.task.contract) if self.must_conform else []

    def prepare(self) -> list[str]:
        self.backend.prepare(self.request("Hello."))
        return []

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        return self.backend.answer([self.request(text) for text in texts])

    def request(self, text: str) -> Request:
        contract = self.task.contract if self.must_conform else None
        return Request(self.task.prompt, text, contract, self.task.token_limit)


class Free(Constrained):
    must_conform = False
