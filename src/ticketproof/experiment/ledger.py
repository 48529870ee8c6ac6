"""The one place where a run's outcomes are added up and its files are written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ticketproof.answer import Answer
from ticketproof.baselines import Baseline
from ticketproof.errors import TicketproofError
from ticketproof.experiment.plan import Plan
from ticketproof.experiment.provenance import code_digest
from ticketproof.experiment.records import Enrolment, Outcome
from ticketproof.experiment.tally import Tally
from ticketproof.reporting import Report, check_destination, write_reports


@dataclass(frozen=True)
class Closing:
    report: Report
    failures: list[str]  # of the run as a whole, rather than of any one test


class Ledger:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.choices = plan, plan.choices
        self.tallies: dict[str, Tally] = {}
        self._tests: dict[str, tuple[Tally, int]] = {}
        check_destination(self.choices.reports)

    @property
    def has_outcomes(self) -> bool:
        return any(tally.outcomes for tally in self.tallies.values())

    @property
    def size(self) -> int:
        return len(self._tests)

    def enrol(self, enrolment: Enrolment) -> Baseline | None:
        """Admit an examiner that has the same suite, code and model as everyone else."""
        trial = self.plan.trial(*enrolment.request)
        here, there = trial.hashes | {"code": code_digest()}, enrolment.provenance["hashes"]
        if differing := [name for name in here if here[name] != there.get(name)]:
            raise TicketproofError(
                f"a worker's checkout differs from this one in the {' and '.join(differing)} of "
                f"{trial.name}; give every host the same commit"
            )
        if trial.name not in self.tallies:
            tally = self.tallies[trial.name] = Tally(trial, enrolment, self.choices)
            self._tests |= {test: (tally, index) for test, index in enrolment.tests.items()}
        tally = self.tallies[trial.name]
        _refuse_disagreement(trial.name, tally.enrolment, enrolment)
        return tally.baseline

    def batches(self) -> dict[str, str]:
        """The name of each test's batch."""
        return {
            test: f"{tally.trial.name}:{index // tally.enrolment.batch_size}"
            for test, (tally, index) in self._tests.items()
        }

    def heading(self) -> list[str]:
        """Each model that answers, and its hardware."""
        lines = []
        for tally in self.tallies.values():
            facts = [tally.enrolment.provenance.get(k) for k in ("device", "processor", "dtype")]
            if hardware := ", ".join(map(str, filter(None, facts))):
                lines.append(f"{tally.enrolment.model} on {hardware}")
        return list(dict.fromkeys(lines))

    def record(self, test: str, outcome: Outcome) -> None:
        tally, index = self._tests[test]
        tally.outcomes[index] = outcome
        tally.notes += outcome.notes

    def record_loss(self, test: str, cause: str) -> None:
        """Note why a test gave no answer. Any other test is none of our business."""
        if test in self._tests:
            tally, index = self._tests[test]
            tally.lost[index] = Outcome(Answer.failed(cause))

    def close(self, passing: bool) -> Closing:
        tallies, update = list(self.tallies.values()), self.choices.update
        complete = all(tally.complete for tally in tallies)
        failures = [] if update else [f for tally in tallies if (f := tally.excess_ties())]
        if update:
            for tally in tallies:
                tally.notes.append(tally.update_baseline(prune=complete and passing))
        partial = any(tally.enrolment.lacks_gated_mode for tally in tallies)
        report = Report([tally.run() for tally in tallies], complete, partial=partial)

        def advising(command: str) -> Report:
            return replace(report, notes=[*failures, *self._advice(tallies, command)])

        # Reports are shared, and a command line may hold another plugin's password.
        write_reports(advising("add --snapshot-update"), self.choices.reports)
        shown = advising(self.choices.record_command)
        return Closing(shown, [*failures, *(f"gate {gate}" for gate in shown.failed_gates)])

    def _advice(self, tallies: Sequence[Tally], command: str) -> Iterator[str]:
        if self.choices.update:
            return
        if missing := [tally.trial.name for tally in tallies if tally.baseline is None]:
            yield f"No baseline for {', '.join(missing)}. To record one: {command}"
        compared = (o for tally in tallies if tally.baseline for o in tally.outcomes.values())
        if any(outcome.unrecorded for outcome in compared):
            yield f"The baseline no longer matches. If that is intended, record it again: {command}"


def _refuse_disagreement(name: str, first: Enrolment, other: Enrolment) -> None:
    """Otherwise an answer would depend on which worker its batch went to."""
    facts = {
        key: (first.provenance.get(key), other.provenance.get(key)) for key in ("weights", "dtype")
    }
    facts |= {"model": (first.model, other.model)}
    facts |= {"batch size": (first.batch_size, other.batch_size)}
    for what, (one, another) in facts.items():
        if one != another:
            raise TicketproofError(
                f"the workers differ in the {what} for {name}: {one} and {another}; "
                "name one model, device and dtype that every host has"
            )
