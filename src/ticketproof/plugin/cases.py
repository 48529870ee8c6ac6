"""The side that runs tests: the only process, or an xdist worker."""

import sys
from collections import defaultdict
from collections.abc import Generator
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks

from ticketproof.backends import open_backend
from ticketproof.errors import TicketproofError
from ticketproof.experiment.examiner import Examiner
from ticketproof.experiment.plan import Trial
from ticketproof.plugin.case import TicketCase
from ticketproof.plugin.planning import plan_of, trials_of
from ticketproof.plugin.refusal import refusing
from ticketproof.plugin.totals import OUTCOME, SessionTotals
from ticketproof.plugin.worker import Worker


class Cases:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._worker = Worker(config) if hasattr(config, "workerinput") else None
        self._problem: Exception | None = None
        self._collected: set[Trial] = set()
        self._cases: dict[pytest.Item, TicketCase] = {}
        self._examiners: dict[Trial, Examiner] = {}

    def parametrize(self, metafunc: pytest.Metafunc, marker: pytest.Mark | None) -> None:
        try:
            trials = dict.fromkeys(trials_of(self.config, marker, metafunc.definition.path))
        except (TicketproofError, OSError) as error:  # here, pytest would show a traceback
            self._problem, trials = self._problem or error, {}
        self._collected.update(trials)
        cases = [TicketCase(trial, index) for trial in trials for index in range(trial.size)]
        metafunc.parametrize("ticket_case", cases, ids=list(map(repr, cases)))

    @pytest.hookimpl(tryfirst=True)  # a worker enrols before xdist announces its collection
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if sys.exception():  # collection was cut short
            return
        with refusing(self.config):
            if self._problem:
                raise self._problem
            if self._worker:
                self._start(session)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        option = self.config.option
        doomed = session.testsfailed and not option.continue_on_collection_errors
        if not (self._worker or doomed or option.collectonly):
            with refusing(self.config):
                self._start(session)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        # Not inside the test, where a model that cannot load would fail every ticket in turn.
        if case := self._cases.get(item):
            with refusing(self.config):
                case.outcome = self._examiners[case.trial].examine(case.index)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if call.when == "call" and (case := self._cases.get(item)) and case.outcome:
            report.duration += case.outcome.answer.seconds or 0
            # xdist carries attributes home; `user_properties` would also fill the JUnit file.
            setattr(report, OUTCOME, case.outcome.dump())
        return report

    def _start(self, session: pytest.Session) -> None:
        if not (tests := self._select(session)):
            return
        plan = plan_of(self.config)
        backend = open_backend(plan.choices.settings)
        self.config.add_cleanup(backend.close)
        if self._worker:
            self._worker.take_share(backend, plan.choices.settings)
        home = self._worker or SessionTotals(self.config)
        left_out = {trial.suite.name for trial in self._collected - tests.keys() if trial.is_gated}
        for trial, selected in tests.items():
            examiner = self._examiners[trial] = Examiner(trial, backend, plan.choices)
            enrolment = examiner.enrolment(selected, trial.suite.name in left_out)
            examiner.baseline = home.enrol(enrolment)
        if isinstance(home, SessionTotals):
            home.begin()

    def _select(self, session: pytest.Session) -> dict[Trial, dict[str, int]]:
        """For each trial, the tests that will run and their tickets."""
        tests: dict[Trial, dict[str, int]] = defaultdict(dict)
        for item in [] if self.config.getoption("setuponly", False) else session.items:
            case = item.callspec.params.get("ticket_case") if hasattr(item, "callspec") else None
            if isinstance(case, TicketCase) and not evaluate_skip_marks(item):
                self._cases[item] = case
                tests[case.trial][item.nodeid] = case.index
        return tests
