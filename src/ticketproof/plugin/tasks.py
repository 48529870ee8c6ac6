"""What a session is asked to do: its options, and a task for each suite in each mode."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, Self

import pytest

from ticketproof.backends import Backend
from ticketproof.errors import TicketproofError
from ticketproof.files import PACKAGE, digest
from ticketproof.modes import DEFAULT_MODES, ModeInput, UserFunction, mode_class, open_mode, resolve
from ticketproof.modes.base import Mode
from ticketproof.plugin.options import given_options, setting
from ticketproof.plugin.variants import Variant, for_mode, variants_of
from ticketproof.settings import SPLITS, Settings
from ticketproof.snapshots.file import snapshot_path
from ticketproof.suite import Suite, Ticket, load_suite

_CONFIG = pytest.StashKey["Config"]()


class Address(NamedTuple):
    """What finds a task again in another checkout. Folders are relative to the root."""

    suite: str
    base: str  # the folder that `suite` is relative to
    mode: str
    test_folder: str
    variant: int  # its place among the session's


@dataclass(frozen=True, eq=False)
class Task:
    """One suite in one mode and variant. It becomes a `Run` once its tickets are answered."""

    suite: Suite
    split: str
    tickets: tuple[Ticket, ...]  # the whole split
    size: int  # how many of them are within the limit
    snapshots: Path
    address: Address
    variant: Variant
    function: UserFunction | None = None  # xdist's controller knows only its name

    @property
    def mode(self) -> str:
        return self.address.mode

    @cached_property
    def name(self) -> str:
        return "-".join([self.suite.name, self.mode, *self.variant.name.split()])

    @property
    def settings(self) -> Settings:
        return self.variant.settings

    def open_mode(self, backend: Backend) -> Mode:
        return open_mode(self.mode, self.suite, backend, self.settings, self.split, self.function)

    def snapshot_path(self, model: str, folder: Path | None = None) -> Path:
        names = self.suite.name, self.split, self.mode, model + self.variant.suffix
        return snapshot_path(folder or self.snapshots, *names)

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Of all that the suite holds, for the reports and for comparing checkouts."""
        dev = self.suite.folder / "dev.jsonl"
        return self.suite.hashes(self.tickets) | {
            "dev": digest(repr(dev.read_bytes().splitlines()) if dev.is_file() else None),
            "options": digest(repr(self.suite.options)),
        }

    @property
    def reading(self) -> object:
        """Equal for tasks that give one local model the same prompts, which it reads once."""
        shares = mode_class(self.mode).uses_chat_model and not self.settings.servers
        return (self.suite.name, self.address.variant) if shares else self

    @property
    def is_gated(self) -> bool:
        return any(gate.covers(self.mode) for gate in self.suite.options.gates)


@dataclass(frozen=True)
class Config:
    """The options, checked and with their defaults. Each suite is read once."""

    variants: Sequence[Variant]
    root: Path
    reports: Path
    split: str
    update: bool
    standalone: bool  # the user typed `ticketproof run`
    in_ci: bool
    snapshots: Path | None = None  # None: beside each test file
    limit: int | None = None
    baseline_ref: str | None = None
    require_baseline: bool = False
    from_snapshots: bool = False
    no_drafts: bool = False
    _suites: dict[str, tuple[Suite, tuple[Ticket, ...]]] = field(default_factory=dict)
    _tasks: dict[tuple[str, str, int], Task] = field(default_factory=dict)

    @classmethod
    def of(cls, pytest_config: pytest.Config) -> "Config":
        if _CONFIG not in pytest_config.stash:
            if not pytest_config.pluginmanager.has_plugin("syrupy"):
                raise TicketproofError("tickets are compared through syrupy, whose plugin is off")
            given, update = given_options(pytest_config), pytest_config.option.update_snapshots
            pytest_config.stash[_CONFIG] = cls._checked(given, pytest_config.rootpath, update)
        return pytest_config.stash[_CONFIG]

    @property
    def settings(self) -> Settings:
        """Those of the first variant. The others differ only in model, prompt and examples."""
        return self.variants[0].settings

    def task(self, address: Address, function: UserFunction | None = None) -> Task:
        suite, tickets = self._suite(address.suite, self.root / address.base)
        snapshots = self.snapshots or self.root / address.test_folder / "__snapshots__"
        size = min(len(tickets), self.limit or len(tickets))
        variant = for_mode(address.mode, self.variants, address.variant)
        assert variant
        suite = suite.with_prompt(variant.settings.prompt)
        new = Task(suite, self.split, tickets, size, snapshots, address, variant, function)
        task = self._tasks.setdefault((suite.name, address.mode.casefold(), address.variant), new)
        if function and task.function != function:
            both = " and ".join(
                getattr(each, "__module__", "?") for each in (task.function, function)
            )
            raise TicketproofError(f"two functions are named {address.mode}, in {both}; rename one")
        if task.snapshots != snapshots:
            raise TicketproofError(
                f"{task.name} would have two baselines, in {task.snapshots} and {snapshots}; "
                "keep its tests in one folder, or choose one with --ticket-snapshots"
            )
        return task

    @classmethod
    def _checked(cls, given: dict[str, Any], root: Path, update: bool) -> Self:
        def some(*keys: str) -> dict[str, Any]:
            return {key: given[key] for key in keys if key in given}

        if given.get("limit", 1) < 1:
            raise TicketproofError(f"the limit must be at least 1, not {given['limit']}")
        for key, folder in some("reports", "snapshots").items():
            if any(path.is_file() for path in (folder, *folder.parents)):
                raise TicketproofError(f"{folder}: is not a folder, so the {key} cannot go there")
        if (split := given.get("split", "test").lower()) not in SPLITS:
            raise TicketproofError(f"unknown split {split!r}; the splits are {', '.join(SPLITS)}")
        if update and given.get("from_snapshots"):
            raise TicketproofError("answers taken from the snapshots cannot update them")
        settings = Settings(
            **some("device", "dtype", "concurrency", "retries", "timeout"),
            servers=tuple(dict.fromkeys(given.get("server", ()))),
            request=tuple(given.get("request", ())),
            cache=not (update or given.get("no_cache")),
        )
        given["require_baseline"] = given.get("require_baseline") or "baseline_ref" in given
        in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
        standalone = root == PACKAGE / "plugin" / "standalone"
        rest = some("snapshots", "limit", "baseline_ref", "require_baseline")
        rest |= some("from_snapshots", "no_drafts")
        variants = variants_of(
            settings, *(given.get(k, ()) for k in ("model", "prompt", "examples"))
        )
        reports = given.get("reports", root / "reports")
        return cls(variants, root, reports, split, update, standalone, in_ci, **rest)

    def _suite(self, location: str, base: Path) -> tuple[Suite, tuple[Ticket, ...]]:
        suite = load_suite(location, base)
        name = suite.name.casefold()  # as some file systems compare the names of snapshot files
        if name not in self._suites:
            suite.contract.scoring.load()
            self._suites[name] = suite, suite.read(self.split)
        if not (first := self._suites[name][0].folder).samefile(suite.folder):
            raise TicketproofError(
                f"two suites are named {suite.name}: {first} and {suite.folder}; rename one"
            )
        return self._suites[name]


def tasks_of(
    pytest_config: pytest.Config, marker: pytest.Mark | None, test: Path
) -> Iterator[Task]:
    """The command line wins over a test's marker, and the marker over the ini file."""
    locations, base = setting(pytest_config, "suite")
    given, folder = setting(pytest_config, "mode")
    own: dict[str, UserFunction] = {}  # the marker's functions, which `--ticket-mode` may name
    if marker:
        if unknown := marker.kwargs.keys() - {"modes"}:
            raise TicketproofError(
                f"{test}: ticket_suite takes suites and modes=, not {min(unknown)}="
            )
        if marker.args and not pytest_config.getoption("ticket_suite"):
            locations, base = marker.args, test.parent
        marked = _listed(marker.kwargs.get("modes") or ())
        own = {getattr(mode, "__name__", ""): mode for mode in marked if callable(mode)}
        if marked and not pytest_config.getoption("ticket_mode"):
            given, folder = marked, test.parent
    if not locations:
        raise TicketproofError(f"{test}: ticket_suite names no suite")
    config = Config.of(pytest_config)
    home, tests = portable(base, config.root), portable(test.parent, config.root)
    importable = [folder] if config.standalone else [config.root, folder]
    modes = [
        resolve(own.get(mode, mode) if isinstance(mode, str) else mode, *importable)
        for mode in _listed(given or DEFAULT_MODES)
    ]
    for variant, location, (mode, function) in product(
        range(len(config.variants)), locations, modes
    ):
        if for_mode(mode, config.variants, variant):
            yield config.task(Address(str(location), home, mode, tests, variant), function)


def portable(path: Path, root: Path) -> str:
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


def _listed(modes: Sequence[ModeInput] | ModeInput) -> list[ModeInput]:
    """One mode or several, with names that may be separated by commas or spaces."""
    found: list[ModeInput] = []
    for mode in modes if isinstance(modes, Iterable) and not isinstance(modes, str) else [modes]:
        found += (mode.replace(",", " ").split() or [mode]) if isinstance(mode, str) else [mode]
    return found
