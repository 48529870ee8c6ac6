"""What there is of a model on this machine. Nothing here downloads."""

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from ticketproof.backends.server.llama import gguf_files
from ticketproof.models import LockedModel, fingerprint, obtain
from ticketproof.models.store import find_locked, local_path, models_folder
from ticketproof.upkeep.finding import Finding, size


@dataclass(frozen=True)
class Weights:
    finding: Finding
    stored: int = 0  # bytes, downloaded or not; 0 if unknown
    missing: int = 0
    folder: Path | None = None
    is_gguf: bool = False

    @property
    def parameters(self) -> float:
        """From their size, since they may not be here yet. Chat models are mostly in 16 bits."""
        stored_as = None
        with suppress(OSError, ValueError, AttributeError):
            if self.folder:
                config = json.loads((self.folder / "config.json").read_bytes())
                stored_as = config.get("dtype") or config.get("torch_dtype")
        return self.stored / (4 if stored_as == "float32" else 2)


def find_weights(model: str) -> Weights:
    if locked := find_locked(model):
        return _locked(locked)
    if model.lower().endswith(".gguf"):
        return _unlocked(*gguf_files(model), is_gguf=True)
    if "/" in model and not Path(model).expanduser().is_dir():
        with suppress(HFValidationError):  # not a hub id, as `obtain` will say
            config = try_to_load_from_cache(model, "config.json", models_folder())
            if not isinstance(config, str) or not any(Path(config).parent.glob("*.safetensors")):
                return Weights(_absent(model, "its files"))
    found = obtain(model)
    return _unlocked(found.name, list(found.files))


def _unlocked(name: str, files: list[Path], is_gguf: bool = False) -> Weights:
    stored = sum(file.stat().st_size for file in files)
    finding = Finding("ok", "model", f"{name}: {size(stored)}, not in the lock file")
    return Weights(finding, stored, 0, files[0].parent, is_gguf)


def _locked(model: LockedModel) -> Weights:
    paths = {file: local_path(model, file) for file in model.files}
    stored = sum(file.size for file in paths)
    missing = sum(file.size for file, path in paths.items() if not path.exists())
    damaged = {
        file.name: str(path.resolve())
        for file, path in paths.items()
        if path.exists() and fingerprint(path) != file.sha256
    }
    if damaged:
        finding = Finding(
            "problem",
            "model",
            f"{model.name}: not the SHA-256 in the lock file: {', '.join(damaged)}",
            f"delete {', '.join(damaged.values())}, then run `ticketproof fetch {model.name}`",
        )
    elif missing:
        finding = _absent(model.name, size(missing))
    else:
        finding = Finding("ok", "model", f"{model.name}: {size(stored)}, verified")
    folder = paths[model.files[0]].parent
    return Weights(finding, stored, missing, folder, model.kind == "gguf")


def _absent(name: str, what: str) -> Finding:
    fetch = f"ticketproof fetch {name}"
    if constants.HF_HUB_OFFLINE:
        detail = f"{name}: HF_HUB_OFFLINE is set, so a run cannot download {what}"
        return Finding("problem", "model", detail, f"run `{fetch}` with a network")
    return Finding("note", "model", f"{name}: the first run downloads {what}", fetch)
