"""Which tickets are answered in which modes."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ticketproof.baselines import baseline_path
from ticketproof.errors import TicketproofError
from ticketproof.experiment.choices import Choices
from ticketproof.files import digest
from ticketproof.suite import Suite, Ticket, load_suite


@dataclass(frozen=True, eq=False)
class Trial:
    """One suite in one mode. It becomes a `Run` once its tickets are answered."""

    suite: Suite
    split: str
    mode: str
    tickets: tuple[Ticket, ...]  # the whole split
    size: int  # how many of them are within the limit
    snapshots: Path
    request: tuple[str, str, str, str]  # makes `Plan.trial` find it in another checkout

    @cached_property
    def name(self) -> str:
        return f"{self.suite.name}-{self.mode}"

    @cached_property
    def hashes(self) -> dict[str, str]:
        """Of all that the suite holds, for the reports and for comparing checkouts."""
        dev = self.suite.folder / "dev.jsonl"
        return self.suite.hashes(self.tickets) | {
            "dev": digest(repr(dev.read_bytes().splitlines()) if dev.is_file() else None),
            "options": digest(repr(self.suite.options)),
        }

    @property
    def is_gated(self) -> bool:
        return any(gate.mode in (None, self.mode) for gate in self.suite.options.gates)

    def baseline_path(self, model: str) -> Path:
        return baseline_path(self.snapshots, self.suite.name, self.split, self.mode, model)


class Plan:
    """Reads each suite once, however many tests and modes ask for it."""

    def __init__(self, choices: Choices) -> None:
        self.choices = choices
        self._suites: dict[str, tuple[Suite, tuple[Ticket, ...]]] = {}
        self._trials: dict[tuple[str, str], Trial] = {}

    def trial(self, location: str, base: str | Path, mode: str, test_folder: str | Path) -> Trial:
        """The suite at `location`, which is relative to `base`, for a test in `test_folder`."""
        choices = self.choices
        suite, tickets = self._suite(location, choices.root / base)
        snapshots = choices.snapshots or choices.root / test_folder / "__snapshots__"
        size = min(len(tickets), choices.limit or len(tickets))
        request = location, self._portable(base), mode, self._portable(test_folder)
        new = Trial(suite, choices.split, mode, tickets, size, snapshots, request)
        trial = self._trials.setdefault((suite.name, mode), new)
        if trial.snapshots != snapshots:
            raise TicketproofError(
                f"{trial.name} would have two baselines, in {trial.snapshots} and {snapshots}; "
                "keep its tests in one folder, or choose one with --ticket-snapshots"
            )
        return trial

    def _suite(self, location: str, base: Path) -> tuple[Suite, tuple[Ticket, ...]]:
        suite = load_suite(location, base)
        name = suite.name.casefold()  # as some file systems compare the names of baselines
        if name not in self._suites:
            self._suites[name] = suite, suite.read(self.choices.split)
        if not (first := self._suites[name][0].folder).samefile(suite.folder):
            raise TicketproofError(
                f"two suites are named {suite.name}: {first} and {suite.folder}; rename one"
            )
        return self._suites[name]

    def _portable(self, folder: str | Path) -> str:
        root = self.choices.root
        path = root / folder
        return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()
