"""The side that runs tests: the only process, or an xdist worker."""

import inspect
import json
import logging
import sys
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import pytest
import syrupy
from syrupy.assertion import SnapshotAssertion

from ticketproof.answer import Answer
from ticketproof.backends import Backend, open_backend
from ticketproof.errors import TicketproofError
from ticketproof.metrics.verdict import Verdict, judge
from ticketproof.plugin import workers
from ticketproof.plugin.collector import Collector, Result, RunSpec
from ticketproof.plugin.evaluator import Evaluator
from ticketproof.plugin.options import as_usage_error, usage_error
from ticketproof.plugin.tasks import Config, Task, tasks_of
from ticketproof.snapshots.extension import OUTPUT, Output, TicketExtension
from ticketproof.suite import Ticket
from ticketproof.text import clipped, printable

_CASE = pytest.StashKey["TicketCase"]()


class _Parameter(NamedTuple):
    task: Task
    place: int  # of the ticket

    def __repr__(self) -> str:
        return printable(f"{self.task.name}-{self.task.tickets[self.place].id}")


@dataclass(slots=True, eq=False, repr=False)
class TicketCase:
    """One ticket in one mode. It is answered when first asked, at the latest as its test starts."""

    _cases: "Cases"
    _item: pytest.Item
    _parameter: _Parameter
    _snapshot: SnapshotAssertion

    def __repr__(self) -> str:
        return repr(self._parameter)

    @property
    def suite(self) -> str:
        return self._parameter.task.suite.name

    @property
    def mode(self) -> str:
        return self._parameter.task.mode

    @property
    def ticket(self) -> Ticket:
        return self._parameter.task.tickets[self._parameter.place]

    @property
    def output(self) -> Output:
        """What `TicketExtension` compares with a snapshot."""
        if OUTPUT not in self._item.stash:
            self._item.stash[OUTPUT] = self._cases.output(self._parameter)
        return self._item.stash[OUTPUT]

    @property
    def answer(self) -> Answer:
        return self.output.today.answer

    @property
    def verdict(self) -> Verdict:
        return judge(self.answer, self.ticket.expected, self.output.contract)

    @property
    def expects_snapshot(self) -> bool:
        """False for an error, and for a model that has no snapshots and need not have any."""
        if self.answer.finish_reason == "error":
            return False
        config, option = self._evaluator.config, self._item.config.option
        recording = config.update or option.update_new_snapshots_only
        return bool(self._evaluator.recorded or self._evaluator.requires_snapshots or recording)

    def check(self) -> None:
        """Fail on an error, a broken contract or a changed answer. A wrong label passes."""
        problem = self._problem()
        if diff := self.compare():
            pytest.fail("\n".join([*filter(None, [problem]), *diff]), pytrace=False)
        self.check_answer()

    def check_answer(self) -> None:
        """Fail on an error or, in any mode but `free`, on an answer that is cut or does not fit."""
        if problem := self._problem():
            trace = self.answer.traceback
            lines = self.output.describe() if self.answer.finish_reason != "error" else ()
            details = printable(trace, keep="\n") if trace else "\n".join(lines)
            pytest.fail(f"{problem}\n{details}".rstrip(), pytrace=False)

    def compare(self) -> list[str]:
        """Assert against the snapshot through syrupy, and return its diff."""
        if not self.expects_snapshot:
            return []
        snapshot = self._snapshot.use_extension(TicketExtension)
        return [] if snapshot == self.output else snapshot.get_assert_diff()

    def causes(self) -> list[str]:
        """Why `check` fails, in words that other tickets may share."""
        return list(filter(None, [self._problem(), self.output.difference]))

    @property
    def _evaluator(self) -> Evaluator:
        return self._cases.evaluator(self._parameter.task)

    def _problem(self) -> str | None:
        answer, suite, evaluator = self.answer, self._parameter.task.suite, self._evaluator
        if answer.finish_reason == "error":
            return printable(clipped(f"no answer: {answer.error}", 400))
        if not evaluator.mode.must_conform or not (problem := answer.problem(suite.contract)):
            return None
        if answer.finish_reason == "length":
            return f"the answer was cut at the token limit of {suite.token_limit}, before EOS"
        blame = "; the server did not enforce it" * (
            evaluator.mode.uses_chat_model and bool(evaluator.task.settings.servers)
        )
        return printable(problem + blame)


class Cases:
    """Makes a test of each ticket, and sends the collector what it needs on the tests' reports."""

    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._collected: set[Task] = set()
        self._selected: dict[Task, dict[str, int]] = defaultdict(dict)  # each test's ticket
        self._fatal: Exception | None = None  # ends the session, with one message
        self._fixtures: dict[Task, set[str]] = {}  # of each task's first test
        self._evaluators: dict[Task, Evaluator] = {}
        self._backends: dict[str | None, Backend] = {}  # by model
        self._loaded: Backend | None = None
        self._outbox: dict[str, Any] = {}  # goes home on the next report of a ticket's test

    def parametrize(self, metafunc: pytest.Metafunc, marker: pytest.Mark | None) -> None:
        try:
            tasks = dict.fromkeys(tasks_of(self.config, marker, metafunc.definition.path))
        except (TicketproofError, OSError) as error:  # here, pytest would show a traceback
            self._fatal, tasks = self._fatal or error, {}
        self._collected.update(tasks)
        together = defaultdict(list)
        for task in tasks:
            together[task.reading].append(task)
        parameters = [  # a ticket's modes follow one another, while its prompt is still in memory
            _Parameter(task, place)
            for group in together.values()
            for place in range(group[0].size)
            for task in group
        ]
        ids = list(map(repr, parameters))
        metafunc.parametrize(["ticket_case"], [[p] for p in parameters], indirect=True, ids=ids)

    def start(self, request: pytest.FixtureRequest) -> TicketCase:
        snapshot = inspect.unwrap(syrupy.snapshot)(request)  # a project may have taken its name
        case = request.node.stash[_CASE] = TicketCase(self, request.node, request.param, snapshot)
        return case

    def output(self, parameter: _Parameter) -> Output:
        with self._fatally():
            evaluator = self.evaluator(parameter.task)
            if not evaluator.has_answered(parameter.place):
                self._make_room(evaluator)
            return evaluator.output(parameter.place)

    def evaluator(self, task: Task) -> Evaluator:
        if task not in self._evaluators:
            capture = self.config.pluginmanager.get_plugin("capturemanager")
            with capture.global_and_fixture_disabled() if capture else nullcontext():  # downloads
                snapshots = workers.snapshots_of(task, self.config)
                config, selected = Config.of(self.config), set(self._selected[task].values())
                new = Evaluator(task, self._backend(task), config, snapshots, selected)
            self._evaluators[task] = new
            facts = [new.model, new.provenance, new.batch_size]
            self._outbox.setdefault("models", {})[task.name] = facts
        return self._evaluators[task]

    def _backend(self, task: Task) -> Backend:
        if (model := task.settings.model) not in self._backends:
            alone = len({v.settings.model for v in Config.of(self.config).variants}) == 1
            shared = workers.shared_server(self.config) if alone else None
            self._backends[model] = backend = open_backend(task.settings, shared)
            self.config.add_cleanup(backend.close)
        return self._backends[model]

    def _make_room(self, evaluator: Evaluator) -> None:
        """One model is in memory at a time."""
        if self._loaded not in (None, evaluator.mode.backend):
            for other in self._evaluators.values():
                if other.mode.backend is self._loaded:
                    other.unload()
        self._loaded = evaluator.mode.backend

    @pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sys.exception():  # collection was cut short
            return
        if self._fatal:
            raise usage_error(self._fatal)
        tests = [(item, found) for item in session.items if (found := _parameter_of(item))]
        if not tests or self.config.getoption("setuponly", False) or self.config.option.collectonly:
            return
        for item, (task, place) in tests:
            self._selected[task][item.nodeid] = place
            self._fixtures.setdefault(task, _fixtures_of(item))
        left_out = {t.suite.name for t in self._collected - self._selected.keys() if t.is_gated}
        specs = [
            RunSpec(task.address, places, task.suite.name in left_out)
            for task, places in self._selected.items()
        ]
        if hasattr(self.config, "workerinput"):
            workers.take_seat(self.config, Config.of(self.config).settings)
            self._group_batches(tests)
            workers.send_specs(self.config, json.dumps(specs))
        else:
            with as_usage_error():
                Collector.of(self.config).expect(specs)
            _Progress(self.config)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None]:
        """Open every task whose fixtures have run, since one of those may start the server.

        So a mode that cannot run is known before any answer.
        """
        yield
        if (case := item.stash.get(_CASE, None)) and self._selected:
            ready = (task for task, needs in self._fixtures.items() if needs <= _fixtures_of(item))
            with self._fatally():
                for task in (*ready, case._parameter.task):
                    self.evaluator(task)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None]:
        if not (case := item.stash.get(_CASE, None)):
            return (yield)
        output = case.output  # a ticket counts whatever its test asserts
        try:
            return (yield)
        finally:
            if output.updating and not output.compared:
                case.compare()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if self._fatal:
            raise usage_error(self._fatal)
        report = yield
        if not (parameter := _parameter_of(item)) or call.when == "teardown":
            return report
        if call.when == "call" and (output := item.stash.get(OUTPUT, None)):
            notes = self.evaluator(parameter.task).notes
            self._outbox["result"] = Result.of(output, item.stash[_CASE].causes(), notes).to_list()
            notes.clear()
        elif report.skipped and any(m.name in ("skip", "skipif") for m in item.iter_markers()):
            self._outbox["skipped"] = True
        if self._outbox:
            # xdist carries attributes home; `user_properties` would also fill the JUnit file.
            setattr(report, workers.MESSAGE, json.dumps(self._outbox))
            self._outbox = {}
        return report

    @contextmanager
    def _fatally(self) -> Iterator[None]:
        """For what would otherwise fail every ticket in turn."""
        try:
            yield
        except (TicketproofError, OSError) as error:
            self._fatal = error
            raise

    def _group_batches(self, tests: list[tuple[pytest.Item, _Parameter]]) -> None:
        sizes = dict.fromkeys(self._selected, 1)
        with suppress(TicketproofError):  # the first test that runs meets it again
            for task in sizes:
                sizes[task] = task.open_mode(self._backend(task)).batch_size()
        numbers = {task.reading: number for number, task in enumerate(sizes)}
        for item, (task, place) in tests:
            workers.group(item, f"{numbers[task.reading]}-{place // sizes[task]}")


class _Progress(logging.Handler):
    """Shows how a long fit is getting on, which pytest would capture."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__()
        self._plugin, log = config.pluginmanager.get_plugin, logging.getLogger("ticketproof")
        log.setLevel(logging.INFO)
        log.addHandler(self)
        config.add_cleanup(lambda: log.removeHandler(self))

    def emit(self, record: logging.LogRecord) -> None:
        if (capture := self._plugin("capturemanager")) and (
            out := self._plugin("terminalreporter")
        ):
            with capture.global_and_fixture_disabled():
                out.write_line(record.getMessage())


def _parameter_of(item: pytest.Item) -> _Parameter | None:
    found = item.callspec.params.get("ticket_case") if hasattr(item, "callspec") else None
    return found if isinstance(found, _Parameter) else None


def _fixtures_of(item: pytest.Item) -> set[str]:
    return set(getattr(item, "fixturenames", ()))
