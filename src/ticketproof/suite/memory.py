"""A suite that has no folder: a schema, and perhaps labelled examples as its dev split."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.suite.folder import Suite, default_token_limit
from ticketproof.suite.options import Options
from ticketproof.suite.prompt import build_prompt
from ticketproof.suite.tickets import Ticket
from ticketproof.suite.vetting import check_schema


@dataclass(frozen=True)
class _InMemory(Suite):
    examples: tuple[Ticket, ...]

    def has(self, split: str) -> bool:
        return split == "dev" and bool(self.examples)

    def read(self, split: str) -> tuple[Ticket, ...]:
        if not self.has(split):
            raise TicketproofError("no examples were given")
        return self.examples


def suite_in_memory(
    schema: object, examples: Sequence[tuple[str, Mapping[str, Any]]], prompt: str | None
) -> Suite:
    contract = check_schema(deepcopy(schema), "the schema")
    tickets = []
    for number, (text, expected) in enumerate(examples, 1):
        if problem := contract.problem(expected):
            raise TicketproofError(f"example {number} does not fit the contract: {problem}")
        tickets.append(Ticket(str(number), text, expected))
    prompt, limit = prompt or build_prompt(contract), default_token_limit(contract)
    return _InMemory("schema", Path(), contract, prompt, limit, Options(), tuple(tickets))
