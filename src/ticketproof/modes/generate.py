"""The modes in which the language model writes the answer. They need no labels."""

from collections.abc import Sequence

from ticketproof.answer import Answer
from ticketproof.backends import Request
from ticketproof.backends.local import ties
from ticketproof.modes.base import Mode


class Constrained(Mode):
    """Greedy, among the tokens that can still lead to a valid object."""

    ranked = False

    def check(self) -> list[str]:
        return self.backend.check(self.request("")) if self.must_conform else []

    def prepare(self) -> list[str]:
        self.backend.prepare(self.request("Hello."))
        return []

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        return self.backend.answer([self.request(text) for text in texts])

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        return self.backend.is_tie(self.request(text), (recorded, today), recorded_dtype)

    @classmethod
    def tie_allowance(cls, answers: Sequence[Answer], dtypes: Sequence[str]) -> int:
        rounding = ties.coarser(*dtypes)
        chance = rounding.constrained_flips if cls.must_conform else rounding.free_flips
        return ties.allowance(answers, chance)

    def request(self, text: str) -> Request:
        inputs = self.inputs
        contract = inputs.contract if self.must_conform else None
        return Request(inputs.prompt, text, contract, inputs.token_limit, ranked=self.ranked)


class Free(Constrained):
    """Greedy, among all tokens."""

    must_conform = False


class Scored(Constrained):
    """Each field takes its likeliest whole value."""

    ranked = True
