"""Dev tickets with their labels, which a language model is shown before each ticket."""

import re
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

from ticketproof.errors import TicketproofError
from ticketproof.files import digest
from ticketproof.suite.tickets import copy_key

if TYPE_CHECKING:
    from ticketproof.modes.base import Inputs
    from ticketproof.modes.fitted.tfidf import Ngrams

MAX_EXAMPLES = 200
_MAX_CHARACTERS = 2000  # of each example's text

Turns = tuple[tuple[str, str], ...]


def examples_named(setting: str | int | None) -> str | None:
    """The setting in its one spelling, such as "first:4" or "nearest:4". None for no examples."""
    typed = re.fullmatch(r"(?:(first|nearest)[:=-]?)?(\d{1,9})", str(setting or 0).strip().lower())
    if not typed or int(typed[2]) > MAX_EXAMPLES:
        raise TicketproofError(
            f"the examples must be N or nearest:N, with N up to {MAX_EXAMPLES}, not {setting!r}"
        )
    return f"{typed[1] or 'first'}:{int(typed[2])}" if int(typed[2]) else None


class Examples:
    def __init__(self, name: str, inputs: "Inputs") -> None:
        try:
            dev = inputs.read_dev()
        except TicketproofError as error:
            raise TicketproofError(f"{error} (examples are taken from dev.jsonl)") from None
        self.name = name
        choice, _, count = name.partition(":")
        self._nearest, self._count = choice == "nearest", int(count)
        self._texts = [ticket.text for ticket in dev]
        self._turns = [(t.text[:_MAX_CHARACTERS], inputs.contract.render(t.expected)) for t in dev]
        self._keys = list(map(copy_key, self._texts)) if inputs.answers_dev else None
        self.shared: Turns | None = None if self._nearest else tuple(self._turns[: self._count])
        self.digest = digest(
            self.shared if self.shared and not self._keys else [self._texts, self._turns]
        )

    def choose(self, texts: Sequence[str]) -> list[Turns]:
        """For each text. On dev, neither a ticket nor a copy of it is its own example."""
        orders = (
            self._by_likeness(texts) if self._nearest else [range(len(self._turns))] * len(texts)
        )
        chosen = []
        for text, order in zip(texts, orders, strict=True):
            own = copy_key(text)
            others = (n for n in order if not self._keys or self._keys[n] != own)
            turns = tuple(self._turns[n] for n in islice(others, self._count))
            chosen.append(turns[::-1] if self._nearest else turns)  # the nearest comes last
        return chosen

    def _by_likeness(self, texts: Sequence[str]) -> list[Any]:
        """By character n-grams, which unlike an encoder's vectors are the same on any hardware."""
        ngrams, vectors = self._index
        likeness = (ngrams.vectors(texts).astype(float) @ vectors).toarray().round(5)
        return list((-likeness).argsort(kind="stable"))

    @cached_property
    def _index(self) -> tuple["Ngrams", Any]:
        from ticketproof.modes.fitted.tfidf import Ngrams

        ngrams = Ngrams.fit(self._texts)
        return ngrams, ngrams.vectors(self._texts).astype(float).T.tocsr()
