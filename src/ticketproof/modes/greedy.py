"""`free` and `constrained`: the two studies' modes, with one prompt and greedy decoding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from ticketproof.answer import Answer
from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend, ties
from ticketproof.modes.base import Mode

if TYPE_CHECKING:
    from ticketproof.backends.local.engine import Engine


class Constrained(Mode):
    def check(self) -> list[str]:
        return self.backend.check(self.task.contract) if self.must_conform else []

    def prepare(self) -> list[str]:
        self.backend.prepare(self.request("Hello."))
        return []

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        return self.backend.answer([self.request(text) for text in texts])

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        if not isinstance(self.backend, LocalBackend):
            return False
        margin = ties.coarser(recorded_dtype, self.backend.hardware.dtype).margin
        engine = self.backend.engine
        return all(self.shortfall(engine, text, answer) <= margin for answer in (recorded, today))

    def shortfall(self, engine: "Engine", text: str, answer: Answer) -> float:
        return ties.shortfall(engine, self.request(text), answer)

    def tie_allowance(self, answers: Sequence[Answer], recorded_dtype: str) -> int:
        if not isinstance(self.backend, LocalBackend):
            return 0
        rounding = ties.coarser(recorded_dtype, self.backend.hardware.dtype)
        chance = rounding.constrained_flips if self.must_conform else rounding.free_flips
        return ties.allowance(answers, chance)

    def request(self, text: str) -> Request:
        contract = self.task.contract if self.must_conform else None
        return Request(self.task.prompt, text, contract, self.task.token_limit)


class Free(Constrained):
    must_conform = False
