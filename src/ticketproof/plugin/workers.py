"""Several xdist workers, here or on other hosts. It imports little until there are tickets."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Generator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest
from execnet import HostNotFound
from xdist import scheduler

from ticketproof.errors import TicketproofError, describe
from ticketproof.plugin.options import as_usage_error, setting
from ticketproof.settings import SNAPSHOT_EXTENSION, Settings

if TYPE_CHECKING:
    from ticketproof.backends.server import ServerBackend
    from ticketproof.plugin.tasks import Task

MESSAGE = "ticketproof"  # the attribute of a test's report that carries JSON to the collector
_GROUP = "ticketproof-batch-"


class Controller:
    def __init__(self, config: pytest.Config) -> None:
        self.config = config
        self._expecting = False

    def pytest_configure_node(self, node: Any) -> None:
        spec = node.gateway.spec
        # A replacement worker has its predecessor's spec, and so its seat.
        neighbours = [id(other) for other in node.nodemanager.specs if _host(other) == _host(spec)]
        rank = neighbours.index(id(spec)) if id(spec) in neighbours else 0
        node.workerinput["ticket_seat"] = rank, len(neighbours)
        node.workerinput["ticket_specs"] = node.gateway.newchannel()
        if not spec.popen or spec.chdir or spec.via:  # it has a checkout of its own
            node.workerinput["ticket_snapshots"] = self._snapshots
        servers = setting(self.config, "server")[0] or ()
        if _host(spec) is None and "llama.cpp" in map(str.lower, servers):
            channel = node.workerinput["ticket_server"] = node.gateway.newchannel()
            channel.setcallback(lambda _: channel.send(self._start_server()))

    @pytest.hookimpl(wrapper=True)
    def pytest_xdist_make_scheduler(self, log: Any) -> Generator[None, Any, Any]:
        chosen = yield  # `loadgroup`, `loadscope` and `loadfile` keep a batch together themselves
        is_default = type(chosen) is scheduler.LoadScheduling
        return LoadScheduling(self.config, log) if is_default else chosen

    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        """Learn which tickets are selected now, since a worker may die before its first report."""
        channel = node.workerinput["ticket_specs"]
        try:
            specs = channel.receive(timeout=0)  # sent, if at all, ahead of the collection
        except (channel.TimeoutError, EOFError):
            return
        if not self._expecting:
            from ticketproof.plugin.collector import Collector

            self._expecting = True
            _outlive_lost_hosts(self.config.pluginmanager.get_plugin("dsession"))
            with as_usage_error():
                Collector.of(self.config).expect(json.loads(specs))

    @cached_property
    def _snapshots(self) -> dict[str, bytes]:
        """Every snapshot file that a test might read, since only workers know which they are."""
        from ticketproof.plugin.tasks import portable

        root, (chosen, base) = self.config.rootpath, setting(self.config, "snapshots")
        paths: list[Path] = []
        for folder, children, _ in os.walk(base / Path(chosen).expanduser() if chosen else root):
            children[:] = [c for c in children if not c.startswith(".") and c != "node_modules"]
            paths += Path(folder).glob(f"*.{SNAPSHOT_EXTENSION}")
        return {portable(path, root): path.read_bytes() for path in paths}

    @cached_property
    def _server(self) -> "ServerBackend":
        from ticketproof.backends.server import ServerBackend
        from ticketproof.plugin.tasks import Config

        server = ServerBackend(Config.of(self.config).settings)
        self.config.add_cleanup(server.close)
        return server

    def _start_server(self) -> tuple[bool, str]:
        try:
            return True, self._server.shared_url()
        except Exception as error:  # raised on this thread, it would reach no one
            return False, describe(error)


class LoadScheduling(scheduler.LoadScheduling):  # type: ignore[misc]
    """xdist's default, except that it never sends part of a batch. Other tests are not affected.

    `loadgroup` would do that too, but takes quadratic time. xdist has no public way to choose where
    a chunk ends, so this overrides `_send_tests`, and pyproject.toml bounds xdist's version.
    """

    _batches: Sequence[str | None] = ()  # of each test
    _ordered = False

    def add_node_collection(
        self, node: Any, collection: Sequence[str], group_names: Sequence[str | None] | None = None
    ) -> None:
        self._batches = [name if name and _GROUP in name else None for name in group_names or ()]
        super().add_node_collection(node, collection, group_names)

    def _send_tests(self, node: Any, num: int) -> None:
        batches, pending = self._batches, self.pending
        if batches and not self._ordered:  # two test functions may take the same batch
            firsts: dict[str | None, int] = {}
            places = [firsts.setdefault(name, n) if name else n for n, name in enumerate(batches)]
            pending.sort(key=places.__getitem__)
            self._ordered = True
        if batches and 0 < num < len(pending) and (last := batches[pending[num - 1]]):
            while num < len(pending) and batches[pending[num]] == last:
                num += 1
        super()._send_tests(node, num)


def _outlive_lost_hosts(session: Any) -> None:
    """xdist ends the session if it cannot replace a dead worker, and has no hook to prevent it."""
    replace = session._clone_node

    def replace_if_reachable(node: Any) -> None:
        try:
            replace(node)
        except (HostNotFound, OSError, EOFError):
            session.report_line("its host is unreachable; the other workers carry on")
            if all(other.shutting_down for other in session.sched.nodes):
                session.triggershutdown()

    session._clone_node = replace_if_reachable


def _host(spec: Any) -> str | None:
    """None for this one."""
    host: str | None = spec.ssh or spec.via or spec.vagrant_ssh
    return spec.socket.rpartition(":")[0] if spec.socket else host


# The rest runs on a worker.


def group(item: pytest.Item, batch: str) -> None:
    item.add_marker(pytest.mark.xdist_group(_GROUP + batch))
    item.config.option.loadgroup = True  # or the worker would not send the names home


def send_specs(config: pytest.Config, specs: str) -> None:
    _input(config)["ticket_specs"].send(specs)


def snapshots_of(task: "Task", config: pytest.Config) -> Path:
    """The folder of a task's snapshots. Another host gets a copy of the controller's."""
    from ticketproof.plugin.tasks import portable

    if (files := _input(config).get("ticket_snapshots")) is None:
        return task.snapshots
    copy = tempfile.TemporaryDirectory(prefix="ticketproof-")
    config.add_cleanup(copy.cleanup)
    for name, content in files.items():
        if Path(name).parent == Path(portable(task.snapshots, config.rootpath)):
            Path(copy.name, Path(name).name).write_bytes(content)
    return Path(copy.name)


def shared_server(config: pytest.Config) -> Callable[[], str] | None:
    """What asks the controller for the one llama.cpp that serves its whole host."""
    if not (channel := _input(config).get("ticket_server")):
        return None

    def ask() -> str:
        channel.send(None)
        started, text = channel.receive()
        if not started:
            raise TicketproofError(text)
        return str(text)

    return ask


def take_seat(config: pytest.Config, settings: Settings) -> None:
    if not settings.servers:
        rank, workers = _input(config)["ticket_seat"]
        take_share(rank, workers, settings.device)


def take_share(rank: int, workers: int, device: str) -> None:
    """A GPU, and an equal part of the cores, for number `rank` of the `workers` on this host."""
    if workers == 1:
        return
    if "OMP_NUM_THREADS" not in os.environ:  # else each worker would start a thread per core
        threads = max(1, (_cores() + workers - 1 - rank) // workers)
        os.environ["OMP_NUM_THREADS"] = str(threads)
        if torch := sys.modules.get("torch"):  # too late for the variable
            torch.set_num_threads(threads)
    if device.lower() in ("auto", "cuda") and len(gpus := _gpus()) > 1:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[rank % len(gpus)]


def _input(config: pytest.Config) -> dict[str, Any]:
    return getattr(config, "workerinput", {})


def _cores() -> int:
    import psutil

    process = psutil.Process()
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    pinned = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # not on macOS
    return min(physical, len(pinned)) if pinned else physical


def _gpus() -> list[str]:
    """Found without torch, which would fix the set of visible devices by looking."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in visible.split(",")]
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, timeout=30).split()
    except (OSError, subprocess.SubprocessError):
        return []
