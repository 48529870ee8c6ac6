"""What runs leave behind. A file is ours only if its name or its hash proves it."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ticketproof.backends.store import local_path, locked_models, models_folder
from ticketproof.files import cache_folder, sha256
from ticketproof.reporting.folder import FILES, PREVIOUS, SUMMARY

_DIGEST = re.compile(r"[0-9a-f]{16}")
_FITTED = re.compile(r"[0-9a-f]{16}\.(safetensors|lock)|embeddings-[0-9a-f]{16}\.sqlite(-journal)?")
_DRAFT = re.compile(r"\.(.+)\.[0-9a-f]{32}\.tmp")  # of a write that was killed


@dataclass(frozen=True)
class Leftover:
    what: str
    count: int
    size: int
    remove: Callable[[], None]


@dataclass(frozen=True)
class Kept:
    why: str


def find_leftovers(reports: Sequence[Path], with_models: bool) -> Iterator[Leftover | Kept]:
    for folder in {folder.resolve(): folder for folder in reports}.values():
        if not (folder / PREVIOUS).is_symlink():
            yield from _in_report(folder / PREVIOUS, prune=True)
        yield from _in_report(folder, prune=False)
    yield from _in_cache(cache_folder())
    if with_models and models_folder().is_dir():
        yield from _in_models()


def _in_report(folder: Path, prune: bool) -> Iterator[Leftover | Kept]:
    files = _named(folder, FILES.__contains__)
    hashes = _hashes_in(folder / SUMMARY)
    for path in files:
        if path.name in FILES and not _as_written(path, hashes):
            yield Kept(f"{folder}: {path.name} is not as a run wrote it")
            return
    files.sort(key=lambda path: path.name == SUMMARY)  # it vouches for the others, so it goes last
    yield from _leftover(f"the report in {folder}", files, [folder] if prune else [])


def _hashes_in(summary: Path) -> dict[str, str]:
    with suppress(FileNotFoundError, NotADirectoryError, ValueError, LookupError, TypeError):
        hashes = json.loads(summary.read_bytes())["sha256"]
        return {name: hashes[name] for name in FILES if name != SUMMARY}
    return {}


def _as_written(path: Path, hashes: dict[str, str]) -> bool:
    return bool(hashes) and (path.name == SUMMARY or sha256(path) == hashes[path.name])


def _in_cache(home: Path) -> Iterator[Leftover]:
    scopes = [path for path in (home / "answers").glob("*") if _DIGEST.fullmatch(path.name)]
    answers = [file for scope in scopes for file in _named(scope, _DIGEST.fullmatch)]
    yield from _leftover(f"cached answers in {home}", answers, [*scopes, home / "answers"])
    for name, what, pattern in (
        ("fitted", "fitted files", _FITTED),
        ("fingerprints", "hashes of model files", _DIGEST),
    ):
        files = _named(home / name, pattern.fullmatch)
        yield from _leftover(f"{what} in {home}", files, [home / name])


def _in_models() -> Iterator[Leftover]:
    """Other tools share the hub's cache, so the hub decides which blobs can go."""
    from huggingface_hub import scan_cache_dir

    cache = scan_cache_dir(home := models_folder())
    cached = {
        file.file_path: file
        for repository in cache.repos
        for revision in repository.revisions
        for file in revision.files
    }
    for model in locked_models().values():
        paths = (local_path(model, file) for file in model.files)
        if files := [cached[p] for path in paths if (p := _as_scanned(path)) in cached]:
            plan = cache.delete_files(*files)
            what = f"the model {model.name} in {home}"
            yield Leftover(what, len(files), plan.expected_freed_size, plan.execute)


def _as_scanned(path: Path) -> Path:
    return path.parent.resolve() / path.name  # the file itself links to a blob


def _named(folder: Path, is_ours: Callable[[str], object]) -> list[Path]:
    """The plain files in `folder` that have one of our names, and their drafts."""
    return [
        path
        for path in sorted(folder.glob("*"))
        if is_ours(draft[1] if (draft := _DRAFT.fullmatch(path.name)) else path.name)
        and path.is_file()
        and not path.is_symlink()
    ]


def _leftover(what: str, files: list[Path], folders: list[Path]) -> Iterator[Leftover]:
    if files:
        size = sum(file.stat().st_size for file in files)
        yield Leftover(what, len(files), size, partial(_remove, files, folders))


def _remove(files: list[Path], folders: list[Path]) -> None:
    for file in files:
        file.unlink(missing_ok=True)
    for folder in folders:
        with suppress(OSError):  # it still holds something of the user's
            folder.rmdir()
