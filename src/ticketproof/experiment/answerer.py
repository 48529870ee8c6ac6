"""A mode's answers to a trial: in fixed batches, each computed once and cached."""

import time
from collections.abc import Sequence
from dataclasses import replace

from ticketproof.answer import Answer
from ticketproof.baselines import Entry
from ticketproof.errors import TicketproofError
from ticketproof.experiment.cache import Cache
from ticketproof.experiment.plan import Trial
from ticketproof.experiment.provenance import code_digest, library_versions
from ticketproof.experiment.records import dump_answer, load_answer
from ticketproof.modes import Mode


class Answerer:
    def __init__(self, trial: Trial, mode: Mode) -> None:
        self.trial, self.mode = trial, mode
        self.notes = list(mode.check())
        self.identity = identity = mode.identity()
        self.batch_size = mode.batch_size()
        task = mode.task
        scope = [
            [code_digest(), library_versions(), identity.model, dict(identity.details)],
            [trial.mode, trial.split, task.prompt, task.contract.digest],
            [task.token_limit, task.precision],
        ]
        self._cache = Cache(scope, identity.repeatable and mode.settings.cache, identity.repeatable)
        self._batches: dict[int, list[Answer]] = {}
        self._prepared = False
        self.notes += self._cache.get("notes") or []

    def answer(self, index: int) -> Answer:
        """A ticket's answer. Its batch is the same whichever tests are selected, and where."""
        batch, place = divmod(index, self.batch_size)
        if batch not in self._batches:
            start = batch * self.batch_size
            tickets = self.trial.tickets[start : min(start + self.batch_size, self.trial.size)]
            self._batches[batch] = self._answer_batch([ticket.text for ticket in tickets])
        return self._batches[batch][place]

    def is_tie(self, entry: Entry, today: Answer) -> bool:
        if (dtype := entry.setup.dtype) is None:
            return False
        outputs = [(a.raw, a.finish_reason, a.token_ids) for a in (entry.answer, today)]
        key = {"tie": [entry.ticket.text, outputs, dtype]}
        if (tie := self._cache.get(key)) is None:
            self._prepare()
            tie = bool(self.mode.is_tie(entry.ticket.text, entry.answer, today, dtype))
            self._cache.put(key, tie)
        return bool(tie)

    def _answer_batch(self, texts: Sequence[str]) -> list[Answer]:
        kept = self._cache.get(texts) or [None] * len(texts)
        if not all(kept) and not self.mode.settings.servers:
            kept = [None] * len(texts)  # locally, an answer depends on the shape of its batch
        answers = {place: load_answer(data) for place, data in enumerate(kept) if data}
        if missing := [place for place in range(len(texts)) if place not in answers]:
            answers |= zip(missing, self._ask([texts[place] for place in missing]), strict=True)
            self._cache.put(texts, [_to_keep(answers[place]) for place in range(len(texts))])
        return [answers[place] for place in range(len(texts))]

    def _ask(self, texts: Sequence[str]) -> list[Answer]:
        self._prepare()
        started = time.perf_counter()
        try:
            answers = self.mode.answer(texts)
        except Exception as error:  # these tickets are errors; the next batch may fare better
            answers = [Answer.failed(describe(error))] * len(texts)
        share = (time.perf_counter() - started) / len(texts)
        return [replace(a, seconds=share) if a.seconds is None else a for a in answers]

    def _prepare(self) -> None:
        if not self._prepared:
            notes = self.mode.prepare()
            self._cache.put("notes", notes)  # a cached run must give the same warnings
            self.notes += notes
            self._prepared = True


def describe(error: Exception) -> str:
    return str(error) if isinstance(error, TicketproofError) else f"{type(error).__name__}: {error}"


def _to_keep(answer: Answer) -> object:
    if answer.finish_reason == "error":
        return None
    return dump_answer(replace(answer, seconds=None, retries=0, cached=True))
