"""Answering a trial's tickets, and deciding which of their tests fail."""

from ticketproof.answer import Answer
from ticketproof.backends import Backend
from ticketproof.baselines import Baseline, Entry, Setup
from ticketproof.experiment.answerer import Answerer, describe
from ticketproof.experiment.choices import Choices
from ticketproof.experiment.plan import Trial
from ticketproof.experiment.playback import Playback
from ticketproof.experiment.provenance import code_digest, library_versions
from ticketproof.experiment.records import Enrolment, Outcome
from ticketproof.modes import open_mode
from ticketproof.scoring.verdict import read
from ticketproof.strict import compact
from ticketproof.suite import Ticket
from ticketproof.text import printable

_SHOWN = 400  # characters of a text in a failure; the reports have it whole


class Examiner:
    def __init__(self, trial: Trial, backend: Backend, choices: Choices) -> None:
        self.trial, self.choices = trial, choices
        mode = open_mode(trial.mode, trial.suite, backend, choices.settings, trial.split)
        self.source = (Playback if choices.from_snapshots else Answerer)(trial, mode)
        self.setup = Setup.of(trial.suite, self.source.identity.details)
        self.baseline: Baseline | None = None  # the ledger's reply to the enrolment

    def enrolment(self, tests: dict[str, int], lacks_gated_mode: bool) -> Enrolment:
        identity = self.source.identity
        provenance = {
            **identity.details,
            "token_limit": self.trial.suite.token_limit,
            "hashes": self.trial.hashes | {"code": code_digest()},
            "versions": library_versions(),
        }
        batch_size, notes = self.source.batch_size, list(self._new_notes())
        return Enrolment(
            self.trial.request,
            provenance,
            identity.model,
            batch_size,
            notes,
            tests,
            lacks_gated_mode,
        )

    def examine(self, index: int) -> Outcome:
        ticket, answer = self.trial.tickets[index], self.source.answer(index)
        entry = self.baseline.entries.get(ticket.id) if self.baseline else None
        if answer.finish_reason == "error":
            return Outcome(
                answer, failure=_shown(f"no answer: {answer.error}"), notes=self._new_notes()
            )
        tie, difference = self._compare(ticket, answer, entry)
        if self.choices.update:
            difference = None
        problems = [p for p in (self._nonconformity(answer), difference) if p]
        failure = _explain(problems, ticket, answer, entry) if problems else None
        return Outcome(answer, tie, failure, bool(difference), self._new_notes())

    def _compare(
        self, ticket: Ticket, answer: Answer, entry: Entry | None
    ) -> tuple[bool, str | None]:
        """Whether the answer is a numerical tie, and what else parts it from the baseline."""
        if self.baseline is None:
            required = self.choices.require_baseline
            return False, "there is no baseline, and one is required" if required else None
        if why := self.baseline.why_outdated(ticket, self.setup, self.trial.suite.contract):
            return False, f"the baseline is out of date: {why}"
        assert entry
        if entry.matches(answer):
            return False, None
        difference = "the answer differs from the baseline"
        if not entry.setup.same_but_for_rounding(self.setup):
            return False, f"{difference}, made with other weights, dev labels or token limit"
        if entry.answer.prompt_hash not in (None, answer.prompt_hash):
            return False, f"{difference}, and the prompt's tokens as sent have changed"
        try:
            tie = self.source.is_tie(entry, answer)
        except Exception as error:
            return False, f"{difference}, and the check for a tie failed: {describe(error)}"
        return tie, None if tie else difference

    def _nonconformity(self, answer: Answer) -> str | None:
        suite = self.trial.suite
        if not self.source.mode.must_conform:
            return None
        if answer.finish_reason != "eos":
            return f"the answer was cut at the token limit of {suite.token_limit}, before EOS"
        if problem := read(answer.raw, suite.contract).problem:
            blame = "; the server did not enforce it" if self.choices.settings.servers else ""
            return f"the answer does not fit the contract{blame}: {problem}"
        return None

    def _new_notes(self) -> tuple[str, ...]:
        notes, self.source.notes = tuple(self.source.notes), []
        return notes


def _explain(problems: list[str], ticket: Ticket, answer: Answer, entry: Entry | None) -> str:
    lines = [*problems, f"  ticket:   {ticket.text}", f"  expected: {compact(ticket.expected)}"]
    for name, output in (("baseline:", entry and entry.answer), ("answered:", answer)):
        if output:
            lines.append(f"  {name} {'(cut) ' * (output.finish_reason != 'eos')}{output.raw}")
    return "\n".join(map(_shown, lines))


def _shown(line: str) -> str:
    return printable(line[:_SHOWN]) + "..." * (len(line) > _SHOWN)
