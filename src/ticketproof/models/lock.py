"""`models.lock.json`: each model's revision, and each file's size and SHA-256."""

import json
from dataclasses import dataclass
from functools import cache
from typing import Literal

from ticketproof.files import bundled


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
