"""A trial's outcomes as they come home, and the run and baseline that they make."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice

from ticketproof.answer import Answer
from ticketproof.backends import open_backend
from ticketproof.baselines import (
    Baseline,
    Entry,
    Setup,
    merge_base,
    read_baseline,
    read_baseline_at,
    write_baseline,
)
from ticketproof.experiment.choices import Choices
from ticketproof.experiment.plan import Trial
from ticketproof.experiment.records import Enrolment, Outcome
from ticketproof.modes import open_mode
from ticketproof.reporting.wording import some
from ticketproof.scoring.run import Row, Run
from ticketproof.suite import Contract
from ticketproof.suite.gates import Gate
from ticketproof.suite.options import Options

_UNANSWERED = Outcome(Answer.failed("not answered: the run ended before this ticket's test"))


class Tally:
    def __init__(self, trial: Trial, enrolment: Enrolment, choices: Choices) -> None:
        self.trial, self.enrolment, self.choices = trial, enrolment, choices
        self.selected = sorted(set(enrolment.tests.values()))
        self.outcomes: dict[int, Outcome] = {}
        self.lost: dict[int, Outcome] = {}  # tests that ended with no word from their examiner
        self.notes = list(enrolment.notes)
        self.path = trial.baseline_path(enrolment.model)
        self.baseline = self._reference = read_baseline(self.path)
        self._reference_name = "the baseline"
        if ref := choices.baseline_ref:
            self._reference = read_baseline_at(merge_base(ref, self.path), self.path)
            self._reference_name = f"the baseline at {ref}"
            if self._reference is None:
                self.notes.append(f"The merge base with {ref} has no {self.path.name}.")

    @property
    def complete(self) -> bool:
        return len(self.outcomes) == len(self.selected)

    def run(self) -> Run:
        trial, suite, rows = self.trial, self.trial.suite, []
        for index in self.selected:
            outcome = self.outcomes.get(index) or self.lost.get(index, _UNANSWERED)
            rows.append(
                Row.judged(trial.tickets[index], outcome.answer, suite.contract, outcome.tie)
            )
        run = Run(
            *(suite.name, trial.split, trial.mode, self.enrolment.model, suite.contract),
            rows=rows,
            suite_size=len(trial.tickets),
            provenance=self.enrolment.provenance,
            options=self._options(),
            notes=[*dict.fromkeys(self.notes), *self._tie_notes()],
            baseline_name=self._reference_name,
        )
        return replace(run, baseline=self._recorded_run(run))

    def excess_ties(self) -> str | None:
        """A real change can hide among near-ties one at a time, but not in their number."""
        if not (tied := self._tied()) or not self.baseline:
            return None
        trial, dtype = self.trial, self.enrolment.provenance.get("dtype") or "auto"
        settings = replace(self.choices.settings, device="cpu", dtype=dtype)  # a GPU may be remote
        mode = open_mode(trial.mode, trial.suite, open_backend(settings), settings, trial.split)
        # As if every ticket within the limit had run, since `-k` may pick just the tied ones.
        answers = [outcome.answer for outcome in islice(cycle(self.outcomes.values()), trial.size)]
        dtypes = {self.baseline.entries[name].setup.dtype for name in tied}
        allowed = max(mode.tie_allowance(answers, dtype) for dtype in dtypes if dtype)
        if len(tied) <= allowed:
            return None
        return f"{trial.name} has {len(tied)} numerical ties, and rounding explains only {allowed}"

    def update_baseline(self, prune: bool) -> str:
        """Record what was answered, keep every other entry, and say what changed."""
        before = self.baseline.entries if self.baseline else {}
        after = dict(before) | {entry.ticket.id: entry for entry in self._new_entries()}
        answered = sum(o.answer.finish_reason != "error" for o in self.outcomes.values())
        if prune and answered == len(self.trial.tickets):
            after = {ticket.id: after[ticket.id] for ticket in self.trial.tickets}
        written = sum(entry is not before.get(name) for name, entry in after.items())
        removed = len(before.keys() - after.keys())
        if not written and not removed:
            return f"{self.path.name} is unchanged." if before else "There was nothing to record."
        write_baseline(self.path, Baseline(self.enrolment.model, self._contract.schema, after))
        return f"{self.path.name}: {written:,} recorded, {removed:,} removed."

    @property
    def _contract(self) -> Contract:
        return self.trial.suite.contract

    def _options(self) -> Options:
        """Naming a ref gates a whole run against it, unless the suite says how to."""
        options = self.trial.suite.options
        whole = len(self.selected) == len(self.trial.tickets)
        stated = any(gate.rule == "not_worse" for gate in options.gates)
        if not (self.choices.baseline_ref and whole) or stated:
            return options
        return replace(options, gates=(*options.gates, Gate(None, "not_worse", "exact")))

    def _tied(self) -> list[str]:
        return [self.trial.tickets[i].id for i in sorted(self.outcomes) if self.outcomes[i].tie]

    def _tie_notes(self) -> list[str]:
        if not (tied := self._tied()) or not self.baseline:
            return []
        dtypes = {self.baseline.entries[name].setup.dtype for name in tied}
        notes = [f"Numerical ties: {some(tied)}."]
        for half in sorted(filter(None, dtypes | {self.enrolment.provenance.get("dtype")})):
            if half != "float32":
                notes.append(
                    f"Ties were judged with the wider margin of {half}, in which a real change can "
                    "hide. Record and run in float32 where the model fits."
                )
        return notes

    def _new_entries(self) -> Sequence[Entry]:
        setup = Setup.of(self.trial.suite, self.enrolment.provenance)
        ties_stand, entries = not self.excess_ties(), []
        for index, outcome in self.outcomes.items():
            ticket, answer = self.trial.tickets[index], outcome.answer
            if self.baseline and not self.baseline.why_outdated(ticket, setup, self._contract):
                old = self.baseline.entries[ticket.id]
                same = old.matches(answer) or (outcome.tie and ties_stand)
                if same and old.is_as_good_as(answer, setup):
                    continue
            if answer.finish_reason != "error":
                entries.append(Entry(ticket, answer, setup))
        return entries

    def _recorded_run(self, run: Run) -> Run | None:
        if (recorded := self._reference) is None:
            return None
        same_schema = recorded.schema == self._contract.schema
        contract = self._contract if same_schema else Contract(dict(recorded.schema))
        unselected = {t.id for t in self.trial.tickets} - {row.ticket.id for row in run.rows}
        entries = [entry for name, entry in recorded.entries.items() if name not in unselected]
        rows = [Row.judged(entry.ticket, entry.answer, contract) for entry in entries]
        return Run(run.suite, run.split, run.mode, run.model, contract, rows, len(recorded.entries))
