"""The snapshots of another commit."""

import subprocess
import tempfile
from pathlib import Path

from ticketproof.errors import TicketproofError
from ticketproof.snapshots.file import SnapshotFile, read_snapshots


def merge_base(ref: str, near: Path) -> str:
    """Where HEAD left `ref`, so that later work on `ref` is not laid at this branch's door."""
    try:
        return _git(near, "merge-base", "--end-of-options", ref, "HEAD").decode().strip()
    except TicketproofError as error:
        raise TicketproofError(
            f"cannot find the merge base of {ref} and HEAD: {error}. The snapshots must be in a "
            "git clone that has fetched both (in GitHub Actions, `fetch-depth: 0`)"
        ) from None


def read_snapshots_at(commit: str, path: Path) -> SnapshotFile | None:
    name = "./" + path.relative_to(_existing_parent(path)).as_posix()
    if not _git(path, "ls-tree", commit, "--", name):
        return None
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "snapshots")
        copy.write_bytes(_git(path, "cat-file", "blob", f"{commit}:{name}"))
        return read_snapshots(copy, shown_as=f"{path} at {commit[:12]}")


def _git(near: Path, *arguments: str) -> bytes:
    command = ["git", "--literal-pathspecs", "-C", str(_existing_parent(near)), *arguments]
    try:
        result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        raise TicketproofError(f"cannot run git: {error.strerror}") from None
    if result.returncode:
        said = result.stderr.decode(errors="replace").strip().removeprefix("fatal: ")
        raise TicketproofError(said or "they have no commit in common")
    return result.stdout


def _existing_parent(path: Path) -> Path:
    return next(parent for parent in path.parents if parent.is_dir())
