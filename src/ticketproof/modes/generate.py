"""The modes in which the language model writes the answer. They need no labels."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from ticketproof.answer import Answer
from ticketproof.backends import Identity, Request
from ticketproof.backends.local import ties
from ticketproof.modes.base import Mode
from ticketproof.modes.examples import Examples, Turns, examples_named
from ticketproof.strict import compact


class Constrained(Mode):
    """Greedy, among the tokens that can still lead to a valid object."""

    ranked = False

    def identity(self) -> Identity:
        model = self.backend.identity()
        return replace(model, details={**model.details, **self._choices})

    def dependencies(self) -> dict[str, Any]:
        return super().dependencies() | self._choices

    def check(self) -> list[str]:
        return self.backend.check(self._request("", ())) if self.must_conform else []

    def prepare(self) -> list[str]:
        self.backend.prepare(self.request("Hello."))
        return []

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        return self.backend.answer(self._requests(texts))

    def answer_again(self, texts: Sequence[str], drafts: Sequence[Answer | None]) -> list[Answer]:
        pairs = zip(self._requests(texts), drafts, strict=True)
        return self.backend.answer([replace(request, draft=draft) for request, draft in pairs])

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        return self.backend.is_tie(self.request(text), (recorded, today), recorded_dtype)

    @classmethod
    def tie_allowance(cls, answers: Sequence[Answer], dtypes: Sequence[str]) -> int:
        rounding = ties.coarser(*dtypes)
        chance = rounding.constrained_flips if cls.must_conform else rounding.free_flips
        return ties.allowance(answers, chance)

    def request(self, text: str) -> Request:
        return self._requests([text])[0]

    def _requests(self, texts: Sequence[str]) -> list[Request]:
        shown = self._examples.choose(texts) if self._examples else [()] * len(texts)
        return list(map(self._request, texts, shown))

    def _request(self, text: str, examples: Turns) -> Request:
        inputs, shared = self.inputs, bool(self._examples and examples == self._examples.shared)
        contract = inputs.contract if self.must_conform else None
        return Request(
            inputs.prompt, text, contract, inputs.token_limit, examples, self.ranked, shared
        )

    @cached_property
    def _examples(self) -> Examples | None:
        name = examples_named(self.settings.examples)
        return Examples(name, self.inputs) if name else None

    @property
    def _choices(self) -> dict[str, str]:
        """The settings that change what the model is asked."""
        examples = self._examples
        chosen = {"examples": examples.name, "dev": examples.digest} if examples else {}
        if self.settings.servers:
            chosen["request"] = compact(dict(sorted(self.settings.request_fields().items())))
        return chosen


class Free(Constrained):
    """Greedy, among all tokens."""

    must_conform = False


class Scored(Constrained):
    """Each field takes its likeliest whole value."""

    ranked = True
