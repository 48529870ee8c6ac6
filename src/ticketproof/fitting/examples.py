"""Asking the language model, with the nearest dev tickets as its examples."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor

from ticketproof.answer import Answer
from ticketproof.backends import Backend, Request
from ticketproof.fitting.labels import labels_of
from ticketproof.scoring.verdict import read
from ticketproof.suite import Contract

EXAMPLES = 8
MAX_EXAMPLE_CHARACTERS = 4000  # of all the examples of a ticket together


@dataclass(frozen=True)
class LanguageModel:
    backend: Backend
    blank: Request  # all but the ticket and the examples

    def ask(
        self, texts: Sequence[str], similarities: Tensor, examples: Sequence[Sequence[str]]
    ) -> list[Answer]:
        """`similarities` is [text, example]; an example at 0 is never shown."""
        requests = [
            replace(self.blank, text=text, examples=_nearest(row, examples))
            for text, row in zip(texts, similarities[:, : len(examples)], strict=True)
        ]
        size = self.backend.batch_size()
        batches = (requests[start : start + size] for start in range(0, len(requests), size))
        return [answer for batch in batches for answer in self.backend.answer(batch)]

    def prepare(self) -> None:
        self.backend.prepare(self.blank)


def votes_of(answer: Answer, contract: Contract) -> tuple[str, ...] | None:
    """The labels of an answer that is whole and fits the contract."""
    reading = read(answer.raw, contract)
    if answer.finish_reason != "eos" or reading.problem:
        return None
    return labels_of(reading.value, contract)


def _nearest(
    similarities: Tensor, examples: Sequence[Sequence[str]]
) -> tuple[tuple[str, str], ...]:
    """The nearest comes last, next to the ticket."""
    chosen, room = [], MAX_EXAMPLE_CHARACTERS
    for index in similarities.topk(min(EXAMPLES, int(similarities.count_nonzero()))).indices:
        text, answer = examples[index]
        if (size := len(text) + len(answer)) <= room:
            chosen.append((text, answer))
            room -= size
    return tuple(reversed(chosen))
