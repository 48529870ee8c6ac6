"""What a baseline holds, and when an entry of it is out of date."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from ticketproof.answer import Answer
from ticketproof.files import digest
from ticketproof.suite import Contract, Suite, Ticket


@dataclass(frozen=True, slots=True)
class Setup:
    """What an answer was made with. The prompt, schema, weights and dev labels are hashes."""

    prompt: str
    schema: str
    token_limit: int
    weights: str | None = None
    dtype: str | None = None
    dev: str | None = None  # only for a mode that learns

    @classmethod
    def of(cls, suite: Suite, details: Mapping[str, Any]) -> Self:
        hashes = digest(suite.prompt), suite.contract.digest
        return cls(*hashes, suite.token_limit, *map(details.get, ("weights", "dtype", "dev")))

    def same_but_for_rounding(self, other: "Setup") -> bool:
        return replace(self, dtype=other.dtype) == other


@dataclass(frozen=True, slots=True)
class Entry:
    ticket: Ticket
    answer: Answer
    setup: Setup  # its own, so that a partial update cannot vouch for the other entries

    def matches(self, answer: Answer) -> bool:
        return (answer.raw, answer.finish_reason) == (self.answer.raw, self.answer.finish_reason)

    def is_as_good_as(self, answer: Answer, setup: Setup) -> bool:
        """Whether an update may leave this entry for an answer that matches it, or ties."""
        is_blurred = self.setup.dtype != setup.dtype == "float32"
        same_prompt = self.answer.prompt_hash == answer.prompt_hash
        return same_prompt and not is_blurred and self.setup.same_but_for_rounding(setup)


@dataclass(frozen=True)
class Baseline:
    model: str
    schema: Mapping[str, Any]  # so that the file can be scored when the suite has moved on
    entries: Mapping[str, Entry]

    def why_outdated(self, ticket: Ticket, setup: Setup, contract: Contract) -> str | None:
        if (entry := self.entries.get(ticket.id)) is None:
            return "the ticket is missing from it"
        changes = {
            "the ticket's text": entry.ticket.text != ticket.text,
            "the ticket's label": not contract.same(entry.ticket.expected, ticket.expected),
            "the prompt": entry.setup.prompt != setup.prompt,
            "the schema": entry.setup.schema != setup.schema,
        }
        changed = [what for what, has_changed in changes.items() if has_changed]
        if not changed:
            return None
        return " and ".join(changed) + (" has changed" if len(changed) == 1 else " have changed")
