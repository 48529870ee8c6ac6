"""The side that adds up: the only process, or the xdist controller. It alone writes files."""

import json
from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.metrics.gates import Gate
from ticketproof.metrics.run import Row, Run
from ticketproof.modes import mode_class
from ticketproof.plugin.options import as_usage_error, record_command
from ticketproof.plugin.tasks import Address, Config, Task
from ticketproof.plugin.workers import MESSAGE
from ticketproof.reporting.folder import check_destination, write_reports
from ticketproof.reporting.report import Report
from ticketproof.reporting.terminal import render_terminal
from ticketproof.runner import code_digest
from ticketproof.snapshots.extension import Output
from ticketproof.snapshots.file import (
    Setup,
    Snapshot,
    SnapshotFile,
    read_snapshots,
    recorded_paths,
    snapshot_path,
    write_snapshots,
)
from ticketproof.snapshots.git import merge_base, read_snapshots_at
from ticketproof.suite import Contract
from ticketproof.suite.folder import Options
from ticketproof.text import printable, some

_NAME = "ticketproof-collector"
_UNANSWERED = "not answered: the run ended before this ticket's test"


class RunSpec(NamedTuple):
    """A task's selected tests. It arrives before any answer, so a lost ticket is still counted."""

    address: Address
    tests: dict[str, int]  # each test's id, and the place of its ticket
    lacks_gated_mode: bool  # the selection left out a mode that the suite's gates cover


class Result(NamedTuple):
    """What one test found."""

    answer: Answer
    tie: bool = False
    differs: bool = False  # from its snapshot, or it has none
    to_record: bool = False
    notes: Sequence[str] = ()  # on the task; each comes with one result only

    @classmethod
    def of(cls, output: Output, notes: Sequence[str]) -> "Result":
        differs = bool(output.difference) and not output.to_record
        return cls(output.today.answer, output.tie, differs, output.to_record, tuple(notes))

    def to_list(self) -> list[Any]:
        return [self.answer.to_dict(), *self[1:]]


class Results:
    """A task's results as they come home, and the run and the snapshots that they make."""

    def __init__(self, task: Task, spec: RunSpec, config: Config) -> None:
        self.task, self.config = task, config
        self.tests, self.lacks_gated_mode = dict(spec.tests), spec.lacks_gated_mode
        self.results: dict[int, Result] = {}
        self.lost: dict[int, str] = {}  # why a test ended with no result
        self.notes: list[str] = []
        self.model = "unknown model"  # until a test's fixtures have run
        self.provenance: dict[str, Any] = {}
        self.recorded: SnapshotFile | None = None
        self._reference: SnapshotFile | None = None
        self._facts: dict[str, Any] = {}

    @property
    def selected(self) -> list[int]:
        return sorted(set(self.tests.values()))

    @property
    def complete(self) -> bool:
        return self.results.keys() >= set(self.tests.values())

    def identify(self, model: str, provenance: dict[str, Any], batch_size: int) -> None:
        """Admit a process that has the same suite, code and model as every other."""
        task, here = self.task, self.task.hashes | {"code": code_digest()}
        if differing := [name for name in here if here[name] != provenance["hashes"].get(name)]:
            raise TicketproofError(
                f"a worker's checkout differs from this one in the {' and '.join(differing)} of "
                f"{task.name}; give every host the same commit"
            )
        facts = {key: provenance.get(key) for key in ("weights", "dtype")}
        facts |= {"model": model, "batch size": batch_size}
        if not self._facts:
            self._facts, self.model, self.provenance = facts, model, provenance
            self._read_snapshots()
        for what in (what for what in facts if facts[what] != self._facts[what]):
            raise TicketproofError(  # or an answer would depend on where its batch went
                f"the workers differ in the {what} for {task.name}: {self._facts[what]} and "
                f"{facts[what]}; name one model, device and dtype that every host has"
            )

    def add(self, test: str, result: Result) -> None:
        self.notes += result.notes
        if first := self.results.get(self.tests[test]):  # of another test on the same ticket
            tie, differs, to_record = map(max, first[1:4], result[1:4])
            result = Result(result.answer, tie, differs, to_record)
        self.results[self.tests[test]] = result

    def run(self) -> Run:
        task, suite, ref, rows = self.task, self.task.suite, self.config.baseline_ref, []
        for place in self.selected:
            lost = Result(Answer.failed(self.lost.get(place, _UNANSWERED)))
            result = self.results.get(place, lost)
            rows.append(Row.judged(task.tickets[place], result.answer, suite.contract, result.tie))
        run = Run(
            *(suite.name, task.split, task.mode, self.model, suite.contract),
            rows=rows,
            suite_size=len(task.tickets),
            provenance=self.provenance,
            options=self._options(),
            notes=[*dict.fromkeys(self.notes), *self._tie_notes()],
            baseline_name=f"the baseline at {ref}" if ref else "the baseline",
        )
        return replace(run, baseline=self._recorded_run(run))

    def excess_ties(self) -> str | None:
        """A real change can hide among near-ties one at a time, but not in their number."""
        if not (tied := self._tied()):
            return None
        # As if every ticket within the limit had run, since `-k` may pick just the tied ones.
        answers = [result.answer for result in islice(cycle(self.results.values()), self.task.size)]
        allowed = mode_class(self.task.mode).tie_allowance(answers, self._tie_dtypes())
        if len(tied) <= allowed:
            return None
        count = f"{len(tied)} numerical ties"
        return f"{self.task.name} has {count}, and rounding explains only {allowed}"

    def record(self, prune: bool) -> None:
        """Write what syrupy chose to record, keep every other snapshot, and say what changed."""
        task, before = self.task, self.recorded.snapshots if self.recorded else {}
        setup = Setup.of(task.suite, self.provenance)
        ties_fall = self.config.update and self.excess_ties()
        new = {
            task.tickets[place].id: Snapshot(task.tickets[place], result.answer, setup)
            for place, result in self.results.items()
            if result.to_record or (result.tie and ties_fall)
        }
        after = dict(before) | new
        answered = sum(result.answer.finish_reason != "error" for result in self.results.values())
        if prune and answered == len(task.tickets):
            after = {ticket.id: after[ticket.id] for ticket in task.tickets}
        name, removed = self._path.name, len(before.keys() - after.keys())
        if new or removed:
            write_snapshots(self._path, SnapshotFile(self.model, task.suite.contract.schema, after))
            self.notes.append(f"{name}: {len(new):,} recorded, {removed:,} removed.")
        elif self.config.update:
            self.notes.append(f"{name} is unchanged." if before else "There was nothing to record.")

    @property
    def _path(self) -> Path:
        task = self.task
        return snapshot_path(task.snapshots, task.suite.name, task.split, task.mode, self.model)

    def _read_snapshots(self) -> None:
        task, path = self.task, self._path
        self.recorded = self._reference = read_snapshots(path)
        if ref := self.config.baseline_ref:
            self._reference = read_snapshots_at(merge_base(ref, path), path)
            if self._reference is None:
                self.notes.append(f"The merge base with {ref} has no {path.name}.")
        paths = recorded_paths(task.snapshots, task.suite.name, task.split, task.mode)
        if others := [other.name for other in paths if other != path]:
            self.notes.append(f"Snapshots of a model that did not run: {some(others)}.")

    def _options(self) -> Options:
        """Naming a ref gates a whole run against it, unless the suite says how to."""
        options = self.task.suite.options
        whole = len(self.selected) == len(self.task.tickets)
        stated = any(gate.rule == "not_worse" for gate in options.gates)
        if not (self.config.baseline_ref and whole) or stated:
            return options
        return replace(options, gates=(*options.gates, Gate(None, "not_worse", "exact")))

    def _tied(self) -> list[str]:
        return [self.task.tickets[n].id for n in sorted(self.results) if self.results[n].tie]

    def _tie_dtypes(self) -> list[str]:
        snapshots = self.recorded.snapshots if self.recorded else {}
        recorded = {snapshots[name].setup.dtype for name in self._tied()}
        return sorted(filter(None, recorded | {self.provenance.get("dtype")}))

    def _tie_notes(self) -> Iterator[str]:
        if tied := self._tied():
            yield f"Numerical ties: {some(tied)}."
            for half in (dtype for dtype in self._tie_dtypes() if dtype != "float32"):
                yield (
                    f"Ties were judged with the wider margin of {half}, in which a real change can "
                    "hide. Record and run in float32 where the model fits."
                )

    def _recorded_run(self, run: Run) -> Run | None:
        if (file := self._reference) is None:
            return None
        contract = (
            run.contract if file.schema == run.contract.schema else Contract(dict(file.schema))
        )
        unselected = {t.id for t in self.task.tickets} - {row.ticket.id for row in run.rows}
        snapshots = [each for name, each in file.snapshots.items() if name not in unselected]
        rows = [Row.judged(each.ticket, each.answer, contract) for each in snapshots]
        return Run(run.suite, run.split, run.mode, run.model, contract, rows, len(file.snapshots))


class Collector:
    """Once a ticket's test has been reported, the session ends with reports, whatever happens."""

    def __init__(self, pytest_config: pytest.Config) -> None:
        self._pytest = pytest_config
        self.config = Config.of(pytest_config)
        self._tasks: dict[str, Results] = {}
        self._tests: dict[str, Results] = {}
        self._headings: set[str] = set()
        self._refused = False  # a worker was, so nothing can be trusted
        self._report: Report | None = None
        self._failures: list[str] = []  # of the session as a whole, rather than of any one test

    @classmethod
    def of(cls, config: pytest.Config) -> "Collector":
        if not (collector := config.pluginmanager.get_plugin(_NAME)):
            config.pluginmanager.register(collector := cls(config), _NAME)
        assert isinstance(collector, cls)
        return collector

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        message = json.loads(vars(report).pop(MESSAGE, "{}"))  # the terminal keeps every report
        with as_usage_error():
            self._refused = True
            for address, *rest in message.get("specs", ()):
                self._expect(RunSpec(Address(*address), *rest))
            for name, facts in message.get("models", {}).items():
                self._tasks[name].identify(*facts)
                self._announce(self._tasks[name])
            self._refused = False
        if not (results := self._tests.get(test := report.nodeid)) or test not in results.tests:
            return
        if "result" in message:
            answer, *rest = message["result"]
            results.add(test, Result(Answer.from_dict(answer), *rest))
        elif "skipped" in message:  # by a mark, which is a way of not selecting it
            del results.tests[test]
        elif report.when == "setup" and not report.passed:
            results.lost[results.tests[test]] = f"its test's setup {report.outcome}"
        elif report.when not in ("setup", "call", "teardown"):
            results.lost[results.tests[test]] = "its worker died"

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        answered = any(results.results for results in self._tasks.values())
        if self._refused or (exitstatus == pytest.ExitCode.USAGE_ERROR and not answered):
            return  # the last run's reports stay where they are
        maxfail = self._pytest.option.maxfail
        if exitstatus == pytest.ExitCode.INTERRUPTED and 0 < (maxfail or 0) <= session.testsfailed:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED  # `-x` under xdist, as without it
        try:
            self._close(passing=exitstatus == pytest.ExitCode.OK)
        except (TicketproofError, OSError) as error:
            self._failures, session.exitstatus = [f"error: {error}"], 2
        if self._failures and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # after the failures, where the eye lands
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        yield
        if self._report:
            writer = self._pytest.get_terminal_writer()
            terminalreporter.section("ticketproof")
            text = render_terminal(self._report, writer.fullwidth, writer.hasmarkup)
            terminalreporter.write_line(text)
            terminalreporter.write_line(printable(f"Reports: {self.config.reports}"))
        for failure in self._failures:
            terminalreporter.write_line(printable(failure), red=True)

    def _expect(self, spec: RunSpec) -> None:
        if not self._tasks:
            check_destination(self.config.reports)
        if self._pytest.getoption("dist", None) == "each":
            raise TicketproofError("--dist each counts a ticket once a worker; use --dist load")
        if (task := self.config.task(spec.address)).name not in self._tasks:
            results = self._tasks[task.name] = Results(task, spec, self.config)
            self._tests |= dict.fromkeys(spec.tests, results)

    def _announce(self, results: Results) -> None:
        facts = [results.provenance.get(key) for key in ("device", "processor", "dtype")]
        hardware = ", ".join(map(str, filter(None, facts)))
        terminal = self._pytest.pluginmanager.get_plugin("terminalreporter")
        if (
            hardware
            and terminal
            and (line := f"{results.model} on {hardware}") not in self._headings
        ):
            self._headings.add(line)
            terminal.write_line(printable(f"ticketproof: {line}"))

    def _close(self, passing: bool) -> None:
        if not (tasks := [results for results in self._tasks.values() if results.tests]):
            return
        update, complete = self.config.update, all(results.complete for results in tasks)
        ties = [] if update else [excess for each in tasks if (excess := each.excess_ties())]
        for results in tasks:
            results.record(prune=update and complete and passing)
        partial = any(results.lacks_gated_mode for results in tasks) or any(
            results.task.is_gated and not results.tests for results in self._tasks.values()
        )
        report = Report([results.run() for results in tasks], complete, partial=partial)

        def advising(command: str) -> Report:
            return replace(report, notes=[*ties, *(() if update else _advice(tasks, command))])

        # Reports are shared, and a command line may hold another plugin's password.
        write_reports(advising("add --snapshot-update"), self.config.reports)
        self._report = advising(record_command(self._pytest))
        failures = [*ties, *(f"gate {gate}" for gate in self._report.failed_gates)]
        self._failures = [f"FAILED {failure}" for failure in failures]


def _advice(tasks: Sequence[Results], command: str) -> Iterator[str]:
    if missing := [each.task.name for each in tasks if each.provenance and not each.recorded]:
        yield f"No baseline for {', '.join(missing)}. To record one: {command}"
    if any(result.differs for each in tasks if each.recorded for result in each.results.values()):
        yield f"The baseline no longer matches. If that is intended, record it again: {command}"
