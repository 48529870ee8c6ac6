"""Model files: pinned in `models.lock.json`, downloaded once, and verified."""

import glob
import json
import math
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Literal

from ticketproof.errors import TicketproofError
from ticketproof.files import bundled, cache_folder, digest, recall, remember, sha256
from ticketproof.settings import DEFAULT_MODEL, MAX_TIMEOUT, Settings
from ticketproof.text import first_line

# Weights as safetensors only: no pickle, and no code.
_PATTERNS = ["*.json", "*.jinja", "*.safetensors", "merges.txt", "vocab.txt", "tokenizer.model"]
_SHARD = re.compile(r"(.+)-\d+-of-(\d+)\.safetensors")


@dataclass(frozen=True)
class LockedFile:
    name: str
    size: int
    sha256: str


@dataclass(frozen=True)
class LockedModel:
    name: str
    kind: Literal["chat", "gguf", "encoder"]
    repository: str
    revision: str
    files: tuple[LockedFile, ...]


@cache
def locked_models() -> dict[str, LockedModel]:
    entries = json.loads(bundled("models/models.lock.json").read_bytes())["models"]
    return {
        name: LockedModel(
            name,
            entry["kind"],
            entry["repository"],
            entry["revision"],
            tuple(LockedFile(file, **facts) for file, facts in entry["files"].items()),
        )
        for name, entry in entries.items()
    }


@dataclass(frozen=True)
class ModelFiles:
    name: str
    folder: Path
    files: tuple[Path, ...]
    revision: str | None  # None for a folder

    def digest(self) -> str:
        return digest({path.name: fingerprint(path) for path in self.files})


def obtain(model: str) -> ModelFiles:
    """The files of a locked name, a folder or a hub id, downloaded if they are missing."""
    if locked := find_locked(model):
        files = tuple(_obtain_file(locked, file) for file in locked.files)
        return ModelFiles(locked.name, files[0].parent, files, locked.revision)
    if (folder := Path(model).expanduser()).is_dir():
        return ModelFiles(folder.resolve().name, folder, _model_files(folder), None)
    if model.count("/") == 1 and not model.startswith((".", "/", "~")):
        folder = _obtain_repository(model)
        return ModelFiles(model, folder, _model_files(folder), folder.name)
    raise TicketproofError(
        f"unknown model {model!r}: give a folder, a hub id such as owner/name, "
        f"or one of {', '.join(locked_models())}"
    )


def model_name(model: str) -> str:
    """`ModelFiles.name`, without fetching anything."""
    if locked := find_locked(model):
        return locked.name
    path = Path(model).expanduser()
    return path.resolve().name if path.exists() else model


def known_digest(settings: Settings) -> str | None:
    """`ModelFiles.digest` of the chosen model, if that can be told without a download."""
    model = settings.model or DEFAULT_MODEL
    if settings.servers:
        return None
    if locked := find_locked(model):
        return digest({file.name: file.sha256 for file in locked.files})
    return obtain(model).digest() if Path(model).expanduser().is_dir() else None


def count_parameters(files: Iterable[Path]) -> int:
    """From the headers of the weights alone."""
    from safetensors import SafetensorError, safe_open

    count = 0
    for path in (path for path in files if path.suffix == ".safetensors"):
        try:
            with safe_open(path, "numpy") as file:
                count += sum(math.prod(file.get_slice(n).get_shape()) for n in file.keys())  # noqa: SIM118
        except SafetensorError as error:
            raise TicketproofError(f"cannot load the model in {path.parent}: {error}") from None
    return count


def fingerprint(path: Path) -> str:
    """A file's SHA-256, computed again only when the file may have changed."""
    status = path.stat()
    stamp = [str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]
    memo = cache_folder() / "fingerprints" / digest(stamp)
    if not (found := recall(memo)):
        remember(memo, found := sha256(path))
    return str(found)


def models_folder() -> Path:
    """The hub's cache, which other tools share, unless `TICKETPROOF_MODELS` names another."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(os.environ.get("TICKETPROOF_MODELS") or HF_HUB_CACHE)


def local_path(model: LockedModel, file: LockedFile) -> Path:
    """Where the hub's documented cache layout puts a file, downloaded or not."""
    return _home(model.repository) / "snapshots" / model.revision / file.name


def find_locked(model: str) -> LockedModel | None:
    names = ((m, (m.name.lower(), m.repository.lower())) for m in locked_models().values())
    return next((locked for locked, spellings in names if model.lower() in spellings), None)


def _home(repository: str) -> Path:
    return models_folder() / f"models--{repository.replace('/', '--')}"


def _obtain_file(model: LockedModel, file: LockedFile) -> Path:
    path = local_path(model, file)
    if downloading := not path.exists():
        _download(model.repository, model.revision, [f.name for f in model.files])
    if path.exists() and path.stat().st_size == file.size and fingerprint(path) == file.sha256:
        return path
    problem = f"{file.name} of {model.name} does not have the size and SHA-256 in the lock file"
    if downloading:
        path.resolve().unlink(missing_ok=True)
        raise TicketproofError(f"the downloaded {problem}, and was not kept")
    raise TicketproofError(f"{problem}. Delete {path.resolve()} to download it again")


def _obtain_repository(repository: str) -> Path:
    """A download that was never seen to end is resumed, at the revision that it began with."""
    home, revision = _home(repository), "main"
    with suppress(OSError):
        revision = (home / "refs" / "main").read_text()
    folder = home / "snapshots" / revision
    memo = cache_folder() / "fingerprints" / digest(str(folder))
    if not (names := recall(memo)) or not all((folder / name).exists() for name in names):
        folder = _download(repository, revision, _PATTERNS)
        memo = memo.with_name(digest(str(folder)))
        remember(memo, [path.name for path in _model_files(folder)])
    return folder


def _download(repository: str, revision: str, patterns: list[str]) -> Path:
    from huggingface_hub import constants, snapshot_download

    constants.HF_HUB_DISABLE_TELEMETRY = True
    # A wait of years, set to mean "no limit", overflows in the hub's HTTP client.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, MAX_TIMEOUT)
    try:
        folder = snapshot_download(
            repository, revision=revision, allow_patterns=patterns, cache_dir=models_folder()
        )
    except Exception as error:  # the hub raises its own, its HTTP client's and the system's
        cause = first_line(error)
        raise TicketproofError(f"cannot download {repository}: {cause}") from None
    return Path(folder)


def _model_files(folder: Path) -> tuple[Path, ...]:
    files = sorted({path for pattern in _PATTERNS for path in folder.glob(pattern)})
    if not any(path.suffix == ".safetensors" for path in files):
        raise TicketproofError(f"{folder}: holds no .safetensors weights")
    for path in files:
        if shard := _SHARD.fullmatch(path.name):
            count = len(list(folder.glob(f"{glob.escape(shard[1])}-*-of-{shard[2]}.safetensors")))
            if count < int(shard[2]):
                raise TicketproofError(f"{folder}: has {count} of its {int(shard[2])} weight files")
    return tuple(files)
