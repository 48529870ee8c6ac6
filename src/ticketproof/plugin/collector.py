"""The side that adds up: the only process, or the xdist controller. It alone writes files."""

import json
from collections import defaultdict
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.metrics.gates import GateResult
from ticketproof.metrics.run import Row, Run
from ticketproof.modes import mode_class
from ticketproof.plugin.options import configured, is_typed, record_command, usage_error
from ticketproof.plugin.tasks import Address, Config, Task
from ticketproof.plugin.workers import MESSAGE
from ticketproof.reporting.folder import check_destination, write_reports
from ticketproof.reporting.report import Report
from ticketproof.reporting.terminal import render_terminal
from ticketproof.runner import code_digest
from ticketproof.settings import DEFAULT_MODEL
from ticketproof.snapshots.extension import Output
from ticketproof.snapshots.file import (
    Setup,
    Snapshot,
    SnapshotFile,
    read_snapshots,
    recorded_paths,
    write_snapshots,
)
from ticketproof.snapshots.merge_base import Candidate, MergeBase, Scope
from ticketproof.text import printable, some

_NAME = "ticketproof-collector"
_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_FEW = 3  # failures of one cause that are still shown one by one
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
    causes: Sequence[str] = ()  # of its failure
    notes: Sequence[str] = ()  # on the task; each comes with one result only

    @classmethod
    def of(cls, output: Output, causes: Sequence[str], notes: Sequence[str]) -> "Result":
        differs = bool(output.difference) and not output.to_record
        return cls(output.today.answer, output.tie, differs, output.to_record, causes, tuple(notes))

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
            self.recorded = read_snapshots(self.path)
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
        task, suite, rows = self.task, self.task.suite, []
        for place in self.selected:
            lost = Result(Answer.failed(self.lost.get(place, _UNANSWERED)))
            result = self.results.get(place, lost)
            rows.append(Row.judged(task.tickets[place], result.answer, suite.contract, result.tie))
        names, kind = (suite.name, task.split, task.mode), mode_class(task.mode)
        scoring = suite.contract.scoring
        recorded = self.recorded.run(*names).scored_by(scoring) if self.recorded else None
        return Run(
            *(*names, self.model, suite.contract),
            rows=rows,
            suite_size=len(task.tickets),
            provenance=self.provenance,
            options=suite.options,
            notes=[*dict.fromkeys(self.notes), *self._tie_notes()],
            baseline=None if self.config.baseline_ref else recorded,
            dev_copies=suite.dev_copies,
            prompt=suite.prompt_name if kind.reads_prompt else None,
            examples=self.provenance.get("examples"),
            variant=task.variant.name,
            recorded=recorded,
        )

    def within_selection(self, run: Run) -> Run:
        """Without the baseline's rows for tickets that were not selected, which are not gone."""
        unselected = {t.id for t in self.task.tickets} - {row.ticket.id for row in run.rows}
        if not (run.baseline and unselected):
            return run
        rows = [row for row in run.baseline.rows if row.ticket.id not in unselected]
        return replace(run, baseline=replace(run.baseline, rows=rows))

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
        name, removed = self.path.name, len(before.keys() - after.keys())
        if new or removed:
            write_snapshots(self.path, SnapshotFile(self.model, task.suite.contract.schema, after))
            self.notes.append(f"{name}: {len(new):,} recorded, {removed:,} removed.")
        elif self.config.update:
            self.notes.append(f"{name} is unchanged." if before else "There was nothing to record.")

    @property
    def path(self) -> Path:
        return self.task.snapshot_path(self.model)

    def note_others(self, used: Collection[Path]) -> None:
        task = self.task
        paths = recorded_paths(task.snapshots, task.suite.name, task.split, task.mode)
        if self.provenance and (others := [path.name for path in paths if path not in used]):
            self.notes.append(f"Snapshots of a model that did not run: {some(others)}.")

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


class Collector:
    """Once tickets have been selected, the session ends with reports, whatever happens."""

    def __init__(self, pytest_config: pytest.Config) -> None:
        self._pytest = pytest_config
        self.config = Config.of(pytest_config)
        self._tasks: dict[str, Results] = {}
        self._tests: dict[str, Results] = {}
        self._headings: set[str] = set()
        self._failed: dict[str, list[pytest.TestReport]] = defaultdict(list)  # by cause
        ref, self._scope = self.config.baseline_ref, self.config.snapshots or self.config.root
        self._base = MergeBase(ref, self._scope) if ref else None
        self._refused = False  # a worker was, so nothing can be trusted
        self._report: Report | None = None
        self._failures: list[str] = []  # of the session as a whole, rather than of any one test

    @classmethod
    def of(cls, config: pytest.Config) -> "Collector":
        if not (collector := config.pluginmanager.get_plugin(_NAME)):
            config.pluginmanager.register(collector := cls(config), _NAME)
        assert isinstance(collector, cls)
        return collector

    def expect(self, specs: Iterable[Sequence[Any]]) -> None:
        """Take the fields of each `RunSpec`."""
        check_destination(self.config.reports)
        if self._pytest.getoption("dist", None) == "each":
            raise TicketproofError("--dist each counts a ticket once a worker; use --dist load")
        for address, tests, lacks_gated_mode in specs:
            spec = RunSpec(Address(*address), tests, lacks_gated_mode)
            task = self.config.task(spec.address)
            results = self._tasks[task.name] = Results(task, spec, self.config)
            self._tests |= dict.fromkeys(tests, results)
            if task.size < len(task.tickets):  # a test's own snapshots of the rest are not unused
                self._pytest.option.no_cleanup = self._pytest.option.warn_unused_snapshots = True

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        message = json.loads(vars(report).pop(MESSAGE, "{}"))  # the terminal keeps every report
        for name, facts in message.get("models", {}).items():
            try:
                self._tasks[name].identify(*facts)
            except (TicketproofError, OSError) as error:
                self._refused = True
                raise usage_error(error) from None
            self._announce(self._tasks[name])
        if not (results := self._tests.get(test := report.nodeid)) or test not in results.tests:
            return
        if "result" in message:
            answer, *rest = message["result"]
            results.add(test, result := Result(Answer.from_dict(answer), *rest))
            if report.failed and result.causes and result.causes[-1] in report.longreprtext:
                self._failed[result.causes[0]].append(report)
        elif "skipped" in message:  # by a mark, which is a way of not selecting it
            del results.tests[test]
        elif report.when == "setup" and not report.passed:
            results.lost[results.tests[test]] = f"its test's setup {report.outcome}"
        elif report.when not in ("setup", "call", "teardown"):  # xdist made this report up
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
        if self._failures and session.exitstatus in _GREEN:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # after the failures, where the eye lands
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        stats, failed = terminalreporter.stats, terminalreporter.stats.get("failed", [])
        brief = self._pytest.option.verbose <= 0
        common = {cause: each for cause, each in self._failed.items() if brief and len(each) > _FEW}
        if hidden := {id(report) for reports in common.values() for report in reports}:
            stats["failed"] = [report for report in failed if id(report) not in hidden]
        yield
        if hidden:
            stats["failed"] = failed
            terminalreporter.section("tests that fail for one cause (-v shows each)")
            for line in (line for each in common.items() for line in _cause_lines(*each)):
                terminalreporter.write_line(printable(line, keep="\n"))
        if self._report:
            writer = self._pytest.get_terminal_writer()
            terminalreporter.section("ticketproof")
            text = render_terminal(self._report, writer.fullwidth, writer.hasmarkup)
            terminalreporter.write_line(text)
            if self._report.sections or self._report.missing:
                terminalreporter.write_line(printable(f"Reports: {self.config.reports}"))
        for failure in self._failures:
            terminalreporter.write_line(printable(failure), red=True)

    def _announce(self, results: Results) -> None:
        facts = [results.provenance.get(key) for key in ("device", "processor", "dtype")]
        hardware = ", ".join(map(str, filter(None, facts)))
        terminal = self._pytest.pluginmanager.get_plugin("terminalreporter")
        line = f"{results.model} on {hardware}"
        if hardware and terminal and line not in self._headings:
            self._headings.add(line)
            terminal.write_line(printable(f"ticketproof: {line}"))

    def _close(self, passing: bool) -> None:
        tasks = [results for results in self._tasks.values() if results.tests]
        if not (tasks or self._base):
            return
        update, complete = self.config.update, all(results.complete for results in tasks)
        ties = [] if update else [excess for each in tasks if (excess := each.excess_ties())]
        for results in tasks:
            results.note_others({each.path for each in tasks})
            results.record(prune=update and complete and passing)
        left_out = any(results.lacks_gated_mode for results in tasks) or any(
            results.task.is_gated and not results.tests for results in self._tasks.values()
        )
        runs, missing = [results.run() for results in tasks], list[GateResult]()
        if self._base:
            runs, missing = self._against(self._base, tasks, runs)
        runs = list(map(Results.within_selection, tasks, runs))
        accepted = self._base.accepted() if self._base else ()
        report = Report(runs, complete, partial=left_out, missing=missing, accepted=accepted)

        def advising(command: str) -> Report:
            return replace(report, notes=[*ties, *(() if update else _advice(tasks, command))])

        # Reports are shared, and a command line may hold another plugin's password.
        write_reports(advising("add --snapshot-update"), self.config.reports)
        self._report = advising(record_command(self._pytest))
        gates = (gate for gate in self._report.gates if gate.status == "failed")
        failures = [*ties, *(f"gate {gate.suite} {gate.name}, {gate.gate}" for gate in gates)]
        self._failures = [f"FAILED {failure}" for failure in failures]

    def _against(
        self, base: MergeBase, tasks: list[Results], runs: list[Run]
    ) -> tuple[list[Run], list[GateResult]]:
        """Only the command line narrows what must be shown: the ini file is the branch's own."""
        config, typed = self.config, partial(is_typed, self._pytest)
        home = self._pytest.inipath.parent if self._pytest.inipath else config.root
        then, now = (partial(configured, read) for read in (base.reader(home), _reader(home)))
        folders = [home / name for name in then("snapshots")] + [self._scope]
        scope = Scope(config.root, folders, {config.split, "test"})
        if typed("snapshots"):
            scope = scope._replace(root=self._scope, folders=[self._scope])
        if typed("split"):
            scope = scope._replace(splits={config.split})
        choices = (key for key in ("model", "prompt", "examples") if not typed(key))
        other_model = any(then(key) != now(key) for key in choices)
        other_model |= not typed("server") and bool(then("server")) != bool(now("server"))
        if other_model and config.from_snapshots and not config.settings.model:
            for run in (run for run in runs if mode_class(run.mode).uses_chat_model):
                if run.model != DEFAULT_MODEL and not config.settings.servers:
                    raise TicketproofError(f"{run.suite} has no baseline for {DEFAULT_MODEL}")
        pairs = zip(tasks, runs, strict=True)
        candidates = [Candidate(run, each.path, each.task.suite.folder) for each, run in pairs]
        return base.compare(candidates, scope, other_model)


def _reader(folder: Path) -> Callable[[str], bytes]:
    return lambda name: (folder / name).read_bytes() if (folder / name).is_file() else b""


def _cause_lines(cause: str, reports: list[pytest.TestReport]) -> Iterator[str]:
    first = reports[0].longreprtext
    yield f"{len(reports):,} tests: {first if 'Traceback (most' in first else cause}"
    yield f"  {some(report.nodeid.partition('[')[2][:-1] for report in reports)}"


def _advice(tasks: Sequence[Results], command: str) -> Iterator[str]:
    if missing := [each.task.name for each in tasks if each.provenance and not each.recorded]:
        yield f"No baseline for {', '.join(missing)}. To record one: {command}"
    if any(result.differs for each in tasks if each.recorded for result in each.results.values()):
        yield f"The baseline no longer matches. If that is intended, record it again: {command}"
