"""What the merge base says must be shown: its snapshots, each with the run that succeeds it."""

import os
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from ticketproof.errors import TicketproofError
from ticketproof.metrics.gates import ACCEPTED, Gate, GateResult, unsucceeded
from ticketproof.metrics.run import Run
from ticketproof.settings import SNAPSHOT_EXTENSION, SPLITS
from ticketproof.snapshots.file import read_snapshots
from ticketproof.suite.folder import read_options
from ticketproof.suite.tickets import copy_key

_NAME = re.compile(rf"(.+?)\.({'|'.join(SPLITS)})\.([^.]+)\..+\.{SNAPSHOT_EXTENSION}")
_MODEL_SETTING = re.compile(r"ticket[_-](?:model|server|prompt)\b.*(?:\n[ \t]+.*)*")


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
        return _lines(now) - _lines(self._content(path))

    def changes_model(self, ini: Path | None) -> bool:
        if ini is None:
            return False
        texts = (self._content(ini.resolve()), ini.read_bytes().replace(b"\r\n", b"\n"))
        then, now = (_MODEL_SETTING.findall(text.decode(errors="replace")) for text in texts)
        return then != now

    def compare(
        self, candidates: Sequence[Candidate], scope: Path, splits: set[str], other_model: bool
    ) -> tuple[list[Run], list[GateResult]]:
        """The runs with their baselines and the base's gates, and a failure for what none succeeds.

        Snapshots in `scope` must have a successor. Those elsewhere may, since folders move.
        """
        successors: dict[_Family, list[Candidate]] = defaultdict(list)
        for each in candidates:
            run = each.run
            successors[
                _Family(each.snapshots.parent.resolve(), run.suite, run.split, run.mode)
            ] += [each]
        orphans = [family for family in self._families if family not in successors]
        runs = {
            id(each): replace(each.run, baseline=None, baseline_name=self.name, base_gates=())
            for each in candidates
        }
        for family, members in successors.items():
            followed = (old for old in orphans if self._became(old, members[0].run))
            if old := family if family in self._families else next(followed, None):
                orphans = [orphan for orphan in orphans if orphan != old]
                runs |= self._with_baselines(old, members, other_model)
        missing = [
            self._unsucceeded(family)
            for family in orphans
            if family.split in splits and self._is_within(family, scope.resolve())
        ]
        return list(runs.values()), missing

    def _with_baselines(
        self, family: _Family, members: list[Candidate], other_model: bool
    ) -> dict[int, Run]:
        """Each model is compared with itself, and one that was replaced with the best new one."""
        files = {self._recorded(path).model: path for path in self._families[family]}
        baselines = {
            id(each): [files.pop(each.run.model)] for each in members if each.run.model in files
        }
        replaced = [p for p in files.values() if other_model or not baselines or not p.exists()]
        if replaced:
            new = [each for each in members if id(each) not in baselines]
            heir = max(new or members, key=lambda each: _exact(each.run))
            baselines[id(heir)] = [*baselines.get(id(heir), ()), *replaced]
        runs = {}
        for each in (each for each in members if id(each) in baselines):
            baseline = max(map(self._recorded, baselines[id(each)]), key=_exact)
            gates = tuple(self._gates(family.suite, each, baseline))
            runs[id(each)] = replace(
                each.run, baseline=baseline, baseline_name=self.name, base_gates=gates
            )
        return runs

    def _became(self, family: _Family, run: Run) -> bool:
        """Whether a run carries on a family under another name, or in another folder."""
        if (family.split, family.mode) != (run.split, run.mode):
            return False
        paths = self._families[family]
        if family.suite == run.suite and not any(path.exists() for path in paths):
            return True
        old, texts = self._recorded(paths[0]).rows, {copy_key(row.ticket.text) for row in run.rows}
        return 2 * sum(copy_key(row.ticket.text) in texts for row in old) > len(old)

    def _is_within(self, family: _Family, scope: Path) -> bool:
        gone = not any(path.exists() for path in self._families[family])
        in_use = gone or family.folder == scope or family.folder.name == "__snapshots__"
        return in_use and family.folder.is_relative_to(scope)

    def _unsucceeded(self, family: _Family) -> GateResult:
        paths = self._families[family]
        left = [path.relative_to(self._top).as_posix() for path in paths if path.exists()]
        return unsucceeded([self._recorded(path) for path in paths], self.name, left)

    def _gates(self, name: str, successor: Candidate, baseline: Run) -> Iterator[Gate]:
        """Those of the suite as it was, in today's folder or in any folder of its old name."""
        here = successor.suite_folder.resolve()
        folders = {path.parent for path in self._paths if path.name == "schema.json"}
        same = name == successor.run.suite and here in folders
        for folder in [here] if same else sorted(f for f in folders if f.name == name):
            if (path := folder / "suite.toml") in self._paths:
                with self._copy(path) as copy:
                    yield from read_options(copy, baseline.contract.fields, self._shown(path)).gates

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
        wanted = (b".toml", b".ini", b".cfg", b"schema.json", b".txt", SNAPSHOT_EXTENSION.encode())
        return {self._top / os.fsdecode(name) for name in names if name.endswith(wanted)}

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


def _exact(run: Run) -> int:
    return run.totals.rates["exact"].count


def _lines(content: bytes) -> set[str]:
    """Without the comment in which a person may say why."""
    lines = content.decode("utf-8-sig", errors="replace").splitlines()
    return {" ".join(re.split(r"\s#", line)[0].split()) for line in lines}
