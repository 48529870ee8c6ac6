"""xdist's scheduling by scope, with a batch as the scope, so that each is computed once."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pytest
from execnet import HostNotFound
from xdist.scheduler import EachScheduling, LoadGroupScheduling

from ticketproof.plugin.refusal import Refusal


def keep_batches_together(config: pytest.Config, batches: Mapping[str, str]) -> None:
    """Replace the scheduler. xdist chose it before anyone knew that there are tickets."""
    session: Any = config.pluginmanager.get_plugin("dsession")
    if isinstance(session.sched, EachScheduling):
        raise Refusal("--dist each would count every ticket once for each worker; use --dist load")
    scheduler = session.sched = BatchScheduling(config, session.sched, batches)
    replace_worker = session._clone_node

    def replace_if_reachable(node: Any) -> None:
        try:
            replace_worker(node)
        except (HostNotFound, OSError, EOFError):  # xdist would end the whole session
            session.report_line("its host is unreachable; the other workers carry on")
            scheduler.short_handed = True

    session._clone_node = replace_if_reachable


class BatchScheduling(LoadGroupScheduling):  # type: ignore[misc]
    """Its parent searches lists and keeps finished work, which is quadratic in the tests."""

    short_handed = False

    def __init__(self, config: pytest.Config, chosen: Any, batches: Mapping[str, str]) -> None:
        super().__init__(config, chosen.log)
        self._batches = batches
        self._other_scope = getattr(chosen, "_split_scope", str)  # other tests keep the user's
        for node in chosen.nodes:
            self.add_node(node)

    @property
    def tests_finished(self) -> bool:
        no_one_left = self.short_handed and all(node.shutting_down for node in self.nodes)
        return no_one_left or super().tests_finished

    def mark_test_complete(self, node: Any, item_index: int, duration: float = 0) -> None:
        self._strike(node, self.collection[item_index])
        self._reschedule(node)

    def remove_node(self, node: Any) -> str | None:
        """The test that a worker died in has failed, and is not tried on the next worker."""
        units = self.assigned_work[node].values()
        crashed: str | None = next((test for unit in units for test in unit), None)
        if crashed:
            self._strike(node, crashed)
        super().remove_node(node)
        return crashed

    def _strike(self, node: Any, test: str) -> None:
        scope, units = self._split_scope(test), self.assigned_work[node]
        del units[scope][test]
        if not units[scope]:
            del units[scope]

    def _split_scope(self, nodeid: str) -> str:
        return self._batches.get(nodeid) or self._other_scope(nodeid)

    def _pending_of(self, workload: Mapping[str, Mapping[str, bool]]) -> int:
        return sum(map(len, workload.values()))

    def _assign_work_unit(self, node: Any) -> None:
        scope, unit = self.workqueue.popitem(last=False)
        self.assigned_work[node][scope] = unit
        node.send_runtest_some([self._indices[test] for test in unit])

    @cached_property
    def _indices(self) -> dict[str, int]:
        return {test: index for index, test in enumerate(self.collection)}
