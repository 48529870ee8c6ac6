"""A task's answers in fixed batches: from its mode, or read back from its snapshots."""

import glob
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from ticketproof.answer import Answer
from ticketproof.backends import Backend
from ticketproof.backends.store import model_name
from ticketproof.errors import TicketproofError
from ticketproof.files import library_versions
from ticketproof.plugin.tasks import Config, Task
from ticketproof.runner import Drafts, Runner, code_digest
from ticketproof.settings import DEFAULT_MODEL
from ticketproof.snapshots.extension import Output
from ticketproof.snapshots.file import (
    Setup,
    Snapshot,
    SnapshotFile,
    read_snapshots,
    recorded_paths,
)


class Evaluator:
    def __init__(
        self,
        task: Task,
        backend: Backend,
        config: Config,
        snapshots: Path,
        selected: Collection[int],
    ) -> None:
        self.task, self.config, self._selected = task, config, selected
        suite, self.mode = task.suite, task.open_mode(backend)
        self._varies = varies = suite.options.varies(task.mode)
        self._runner = None if config.from_snapshots else Runner(self.mode, use_cache=not varies)
        if runner := self._runner:
            self.model, details = runner.identity.model, dict(runner.identity.details)
            self.notes = runner.notes  # it grows when the model loads
        else:
            file = self._recorded_file(snapshots)
            self.model, details = file.model, self.mode.dependencies()
            if file.model != DEFAULT_MODEL and not task.settings.model:
                details.pop("weights", None)  # those of the default model
            details |= {"source": "snapshots", "snapshot_format": file.format}
            self.notes = [
                "These answers come from the snapshots. No model ran, so latency and any change "
                "to code are not checked."
            ]
        self.provenance: dict[str, Any] = details | {
            "token_limit": suite.token_limit,
            "hashes": task.hashes | {"code": code_digest()},
            "versions": library_versions(),
        }
        self.batch_size = runner.batch_size if runner else 1
        self._setup = Setup.of(suite, details)
        self._path = task.snapshot_path(self.model, snapshots)
        self.recorded = read_snapshots(self._path)
        # `ticketproof run` also serves to try a suite out, which takes no snapshots, even in CI.
        tried_out = config.standalone and not any(snapshots.glob(f"{glob.escape(suite.name)}.*"))
        self.requires_snapshots = config.require_baseline or (config.in_ci and not tried_out)
        self._answers: dict[int, Answer] = {}

    def output(self, index: int) -> Output:
        ticket, runner = self.task.tickets[index], self._runner
        answer = self._answer(runner, index) if runner else self._replay(index)
        is_tie = runner.is_tie if runner else lambda *_: False
        today = Snapshot(ticket, answer, self._setup)
        suite, update = self.task.suite, self.config.update
        return Output(today, self._path, suite.contract, is_tie, update, self._varies)

    def has_answered(self, index: int) -> bool:
        return index in self._answers

    def unload(self) -> None:
        self.mode.backend.close()
        if self._runner:
            self._runner.unload()

    def _answer(self, runner: Runner, index: int) -> Answer:
        """A ticket's batch is the same whichever tests are selected, and wherever they run."""
        if index not in self._answers:
            start = index - index % runner.batch_size
            batch = [*range(start, min(start + runner.batch_size, self.task.size))]
            if self.mode.independent:  # and a call may cost money
                batch = [place for place in batch if place in self._selected or place == index]
            texts = [self.task.tickets[place].text for place in batch]
            self._answers |= zip(batch, runner.answer(texts, self._drafts), strict=True)
        return self._answers[index]

    @cached_property
    def _drafts(self) -> Drafts:
        """None where time is judged, since production has no snapshots to go by."""
        config, gates = self.config, self.task.suite.options.gates
        timed = any(gate.covers(self.task.mode) and gate.is_on_time for gate in gates)
        if not self.recorded or timed or config.no_drafts or len(config.variants) > 1:
            return {}
        return {each.ticket.text: each.answer for each in self.recorded.snapshots.values()}

    def _replay(self, index: int) -> Answer:
        ticket = self.task.tickets[index]
        if not (snapshot := self.recorded and self.recorded.snapshots.get(ticket.id)):
            return Answer.failed("the baseline is out of date: the ticket is missing from it")
        if why := snapshot.why_outdated(ticket, self._setup, self.task.suite.contract):
            return Answer.failed(f"the baseline is out of date: {why}")
        return snapshot.answer

    def _recorded_file(self, folder: Path) -> SnapshotFile:
        """That of the chosen model or, if none is chosen, the only one there is."""
        task, settings = self.task, self.task.settings
        paths = recorded_paths(folder, task.suite.name, task.split, task.mode)
        read = ((path, read_snapshots(path)) for path in paths)
        files = {
            f.model: f for path, f in read if f and path == task.snapshot_path(f.model, folder)
        }
        chosen = settings.model
        wanted = model_name(chosen or DEFAULT_MODEL)
        for name in (wanted, f"{wanted}@server", f"{wanted.removesuffix('.gguf')}@llama.cpp"):
            if name in files and ("@" in name) == bool(settings.servers):
                return files[name]
        if chosen in files:
            return files[chosen]
        if len(files) == 1 and not (chosen and self.mode.uses_chat_model):
            return next(iter(files.values()))
        others = f"; choose the model among {', '.join(files)}" if files else ""
        raise TicketproofError(f"{task.snapshots}: no baseline of {task.name} for {wanted}{others}")
