"""The xdist controller's end of each worker's line. It imports little until a worker calls."""

import json
import threading
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pytest

from ticketproof.plugin.refusal import REFUSAL, Refusal

if TYPE_CHECKING:
    from ticketproof.backends.server import ServerBackend
    from ticketproof.plugin.totals import SessionTotals


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._totals: SessionTotals | None = None
        self._collected = False
        self._serving = threading.Lock()  # each worker's calls arrive on a thread of their own

    def pytest_configure_node(self, node: Any) -> None:
        channel, spec = node.gateway.newchannel(), node.gateway.spec
        channel.setcallback(lambda message: channel.send(self._reply(message)))
        # A replacement worker has its predecessor's spec, and so its seat.
        neighbours = [id(other) for other in node.nodemanager.specs if _host(other) == _host(spec)]
        rank = neighbours.index(id(spec)) if id(spec) in neighbours else 0
        node.workerinput["ticketproof_channel"] = channel
        node.workerinput["ticketproof_seat"] = rank, len(neighbours), _host(spec) is None

    def pytest_xdist_node_collection_finished(self) -> None:
        if self._totals and not self._collected:
            from ticketproof.plugin.scheduling import keep_batches_together

            with self._serving:
                keep_batches_together(self.config, self._totals.ledger.batches())
                self._totals.begin()
        self._collected = True

    @pytest.hookimpl(trylast=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if message := getattr(node, "workeroutput", {}).get(REFUSAL):
            raise Refusal(message)

    def _reply(self, message: str) -> str:
        question, details = json.loads(message)
        try:
            with self._serving:
                reply = self._enrol(details) if question == "enrol" else self._server.shared_url()
        except Exception as error:  # raised on this thread, it would reach no one
            from ticketproof.experiment.answerer import describe

            return json.dumps([describe(error), None])
        return json.dumps([None, reply])

    def _enrol(self, details: dict[str, Any]) -> dict[str, str] | None:
        from ticketproof.baselines import to_sections
        from ticketproof.experiment.records import Enrolment
        from ticketproof.plugin.totals import SessionTotals

        self._totals = self._totals or SessionTotals(self.config)
        baseline = self._totals.enrol(Enrolment(**details))
        return to_sections(baseline) if baseline else None

    @cached_property
    def _server(self) -> "ServerBackend":
        from ticketproof.backends.server import ServerBackend
        from ticketproof.plugin.planning import plan_of

        server = ServerBackend(plan_of(self.config).choices.settings)
        self.config.add_cleanup(server.close)
        return server


def _host(spec: Any) -> str | None:
    """None for this one."""
    host: str | None = spec.ssh or spec.via or spec.vagrant_ssh
    return spec.socket.rpartition(":")[0] if spec.socket else host
