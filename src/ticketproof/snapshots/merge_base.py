"""What the merge base says must be shown: its snapshots, each with the run that succeeds it."""

import os
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from ticketproof.errors import TicketproofError
from ticketproof.imports import module_file
from ticketproof.metrics.gates import ACCEPTED, GateResult, unreadable, unsucceeded
from ticketproof.metrics.run import Run
from ticketproof.modes import MODES
from ticketproof.settings import SNAPSHOT_EXTENSION, SPLITS
from ticketproof.snapshots.file import read_snapshots
from ticketproof.snapshots.moves import follow_tickets
from ticketproof.suite.folder import Options, read_options
from ticketproof.suite.scoring import Scoring
from ticketproof.suite.tickets import copy_key

_NAME = re.compile(rf"(.+?)\.({'|'.join(SPLITS)})\.([^.]+)\..+\.{SNAPSHOT_EXTENSION}")


class Scope(NamedTuple):
    """Which of the merge base's snapshots a command answers for."""

    root: Path  # those that were deleted under it, and those in any `__snapshots__` there
    folders: Sequence[Path]  # and all in these
    splits: set[str]


@dataclass(frozen=True)
class Candidate:
    """A run of today, and where it comes from."""

    run: Run
    snapshots: Path  # its file
    suite_folder: Path


@dataclass(frozen=True)
class _Family:
    """The snapshot files of one suite in one mode: one for each model."""

    folder: Path
    suite: str
    split: str
    mode: str


class MergeBase:
    """Where HEAD left `ref`, so that later work on `ref` is not laid at this branch's door."""

    def __init__(self, ref: str, near: Path) -> None:
        self.name = f"the baseline at {ref}"
        self._top = next(folder for folder in (near, *near.parents) if folder.is_dir())
        try:
            self._commit = self._git("merge-base", "--end-of-options", ref, "HEAD").decode().strip()
            self._top = Path(self._git("rev-parse", "--show-toplevel").decode().strip()).resolve()
        except TicketproofError as error:
            raise TicketproofError(
                f"cannot find the merge base of {ref} and HEAD: {error}. The snapshots must be in "
                "a git clone that has fetched both (in GitHub Actions, `fetch-depth: 0`)"
            ) from None
        self._recorded = cache(self._read_run)

    def accepted(self) -> set[str]:
        """The lines that this change adds to the file of accepted losses."""
        path = self._top / ACCEPTED
        now = path.read_bytes() if path.is_file() else b""
        return set(_lines(now) - _lines(self._content(path)))

    def reader(self, folder: Path) -> Callable[[str], bytes]:
        """Gives a file of this folder as it was; nothing, if there was none."""
        return lambda name: self._content(folder.resolve() / name)

    def compare(
        self, candidates: Sequence[Candidate], scope: Scope, other_model: bool
    ) -> tuple[list[Run], list[GateResult]]:
        """The runs with their baselines and the base's gates, and a failure for what none succeeds.

        Snapshots in `scope` must have a successor. Those elsewhere may, since folders move.
        """
        successors: dict[_Family, list[Candidate]] = defaultdict(list)
        for each in candidates:
            run, folder = each.run, each.snapshots.parent.resolve()
            successors[_Family(folder, run.suite, run.split, run.mode)].append(each)
        orphans = [family for family in self._families if family not in successors]
        orphans.sort(key=lambda old: all(old.mode != new.mode for new in successors))
        runs = {id(c): replace(c.run, baseline_name=self.name, base_gates=()) for c in candidates}
        missing: list[GateResult] = []
        for family, members in successors.items():
            followed = (old for old in orphans if self._became(old, members[0].run))
            if old := family if family in self._families else next(followed, None):
                orphans = [orphan for orphan in orphans if orphan != old]
                with self._readable(old, missing):
                    runs |= self._with_baselines(old, members, other_model)
        dropped = {}
        for family in (old for old in orphans if self._is_within(old, scope, candidates)):
            with self._readable(family, missing):
                dropped[family] = max(map(self._recorded, self._families[family]), key=_exact)
        compared, left = follow_tickets(list(runs.values()), list(dropped.values()))
        missing += [self._unsucceeded(f) for f, lost in zip(dropped, left, strict=True) if lost]
        return compared, missing

    @contextmanager
    def _readable(self, family: _Family, failures: list[GateResult]) -> Iterator[None]:
        """A damaged file of the merge base is a failure that its repair can accept."""
        try:
            yield
        except TicketproofError as error:
            contents = [repr(self._content(path)) for path in self._families[family]]
            failures.append(unreadable(family.suite, family.mode, str(error), contents))

    def _with_baselines(
        self, family: _Family, members: list[Candidate], other_model: bool
    ) -> dict[int, Run]:
        """Each model is compared with itself, and one that was replaced with the best new one."""
        files = {_model_of(path): path for path in self._families[family]}
        own = {id(each): _model_of(each.snapshots) for each in members}
        baselines = {key: [files.pop(model)] for key, model in own.items() if model in files}
        replaced = [p for p in files.values() if other_model or not baselines or not p.exists()]
        if replaced:
            new = [each for each in members if id(each) not in baselines]
            heir = max(new or members, key=lambda each: _exact(each.run))
            baselines[id(heir)] = [*baselines.get(id(heir), ()), *replaced]
        runs = {}
        for each in (each for each in members if id(each) in baselines):
            baseline = max(map(self._recorded, baselines[id(each)]), key=_exact)
            then = list(self._options(family.suite, each, baseline))
            runs[id(each)] = replace(
                each.run,
                baseline=baseline.scored_by(each.run.contract.scoring),
                baseline_name=self.name,
                base_gates=tuple(
                    replace(gate, mode=each.run.mode)  # a function may have been renamed
                    for options in then
                    for gate in options.gates
                    if gate.covers(family.mode)
                ),
                base_scoring=self._scoring(then[0].scoring if then else Scoring(), each),
            )
        return runs

    def _became(self, family: _Family, run: Run) -> bool:
        """Whether a run carries on a family under another name, or in another folder."""
        both_functions = not {family.mode, run.mode} & MODES.keys()
        if family.split != run.split or not (family.mode == run.mode or both_functions):
            return False
        paths = self._families[family]
        if family.suite == run.suite and not any(path.exists() for path in paths):
            return True
        with suppress(TicketproofError):
            old, texts = self._recorded(paths[0]).rows, {copy_key(r.ticket.text) for r in run.rows}
            return 2 * sum(copy_key(row.ticket.text) in texts for row in old) > len(old)
        return False

    def _is_within(self, family: _Family, scope: Scope, today: Sequence[Candidate]) -> bool:
        folder, gone = family.folder, not any(path.exists() for path in self._families[family])
        is_ours = folder in [each.resolve() for each in scope.folders]
        is_ours |= folder.is_relative_to(scope.root.resolve()) and (
            gone or folder.name == "__snapshots__"
        )
        is_ours |= gone and any(each.run.suite == family.suite for each in today)  # it has moved
        return is_ours and family.split in scope.splits

    def _unsucceeded(self, family: _Family) -> GateResult:
        paths = self._families[family]
        left = [path.relative_to(self._top).as_posix() for path in paths if path.exists()]
        return unsucceeded([self._recorded(path) for path in paths], self.name, left)

    def _options(self, name: str, successor: Candidate, baseline: Run) -> Iterator[Options]:
        """Those of the suite as it was, in today's folder or in any folder of its old name."""
        here = successor.suite_folder.resolve()
        folders = {path.parent for path in self._paths if path.name == "schema.json"}
        same = name == successor.run.suite and here in folders
        for folder in [here] if same else sorted(f for f in folders if f.name == name):
            if (path := folder / "suite.toml") in self._paths:
                with self._copy(path) as copy:
                    yield read_options(copy, baseline.contract, self._shown(path))

    def _scoring(self, then: Scoring, successor: Candidate) -> Scoring:
        """The merge base's rules, with the source of each function whose file has changed."""
        sources, here = {}, successor.suite_folder.resolve()
        for name in filter(then.calls, then.rules):
            files = (home / module_file(then.rules[name]) for home in (here, Path.cwd().resolve()))
            if file := next((file for file in files if file in self._paths), None):
                now = file.read_bytes() if file.is_file() else b""
                if (source := self._content(file)).splitlines() != now.splitlines():
                    sources[name] = source
        return Scoring(then.rules, sources, here)

    def _read_run(self, path: Path) -> Run:
        named = _NAME.fullmatch(path.name)
        with self._copy(path) as copy:
            file = read_snapshots(copy, self._shown(path))
        assert named and file
        return file.run(*named.groups())

    @cached_property
    def _families(self) -> dict[_Family, list[Path]]:
        families = defaultdict(list)
        for path in sorted(self._paths):
            if named := _NAME.fullmatch(path.name):
                families[_Family(path.parent, *named.groups())].append(path)
        return dict(families)

    @cached_property
    def _paths(self) -> set[Path]:
        names = self._git("ls-tree", "-rz", "--name-only", self._commit).split(b"\0")
        wanted = (".toml", ".ini", ".cfg", ".py", ".txt", "schema.json", SNAPSHOT_EXTENSION)
        return {self._top / name for name in map(os.fsdecode, names) if name.endswith(wanted)}

    def _content(self, path: Path) -> bytes:
        if path not in self._paths:
            return b""
        return self._git(
            "cat-file", "blob", f"{self._commit}:{path.relative_to(self._top).as_posix()}"
        )

    @contextmanager
    def _copy(self, path: Path) -> Iterator[Path]:
        with tempfile.TemporaryDirectory() as folder:
            (copy := Path(folder, path.name)).write_bytes(self._content(path))
            yield copy

    def _shown(self, path: Path) -> str:
        return f"{path} at {self._commit[:12]}"

    def _git(self, *arguments: str) -> bytes:
        command = ["git", "-C", str(self._top), *arguments]
        try:
            result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
        except OSError as error:
            raise TicketproofError(f"cannot run git: {error.strerror}") from None
        if result.returncode:
            said = result.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
            raise TicketproofError(said or "they have no commit in common")
        return result.stdout


def _model_of(path: Path) -> str:
    """As the file's name has it, with the prompt and examples where there are several."""
    named = _NAME.fullmatch(path.name)
    assert named
    return path.name[named.end(3) :]


def _exact(run: Run) -> int:
    return run.totals.rates["exact"].count


def _lines(content: bytes) -> Counter[str]:
    """Without the comment in which a person may say why."""
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    return Counter(" ".join(line.partition("#")[0].split()) for line in lines)
