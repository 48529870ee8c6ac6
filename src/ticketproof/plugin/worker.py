"""An xdist worker's line to the controller. Nothing passes through a shared disk."""

import json
from typing import Any

import pytest

from ticketproof.backends import Backend
from ticketproof.baselines import Baseline, from_sections
from ticketproof.errors import TicketproofError
from ticketproof.experiment.records import Enrolment
from ticketproof.experiment.sharing import take_share
from ticketproof.settings import Settings


class Worker:
    def __init__(self, config: pytest.Config) -> None:
        self._input = config.workerinput  # type: ignore[attr-defined]

    def enrol(self, enrolment: Enrolment) -> Baseline | None:
        sections = self._ask("enrol", vars(enrolment))
        return from_sections(sections) if sections else None

    def take_share(self, backend: Backend, settings: Settings) -> None:
        rank, workers, is_local = self._input["ticketproof_seat"]
        if not settings.servers:
            take_share(rank, workers, settings.device)
        elif is_local and hasattr(backend, "borrow"):  # one llama.cpp serves the whole host
            backend.borrow(lambda: self._ask("server", None))

    def _ask(self, question: str, details: object) -> Any:
        channel = self._input["ticketproof_channel"]
        channel.send(json.dumps([question, details]))  # execnet itself refuses a lone surrogate
        problem, reply = json.loads(channel.receive())
        if problem:
            raise TicketproofError(problem)
        return reply
