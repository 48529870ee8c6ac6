"""A fitted classifier in a folder of its own: what production needs, without the tickets."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from ticketproof.answer import Answer
from ticketproof.backends import Backend, Identity
from ticketproof.backends.store import locked_models
from ticketproof.errors import TicketproofError
from ticketproof.files import decode_at, read_text, sha256, write_text
from ticketproof.modes import MODES, mode_class
from ticketproof.modes.base import Inputs, Mode
from ticketproof.modes.learned import Learned
from ticketproof.settings import Settings
from ticketproof.suite import Contract, Suite
from ticketproof.suite.contract import check_schema
from ticketproof.suite.folder import Options
from ticketproof.suite.scoring import Scoring

FORMAT = 1
MANIFEST, MODEL = "classifier.json", "model.safetensors"

_KINDS = {"FittedModel": "model", "Prototypes": "prototypes", "TfidfModel": "tfidf", "str": None}
_STRINGS = {"type": "array", "items": {"type": "string"}}
_KEYS = {
    "mode": {"enum": list(MODES)},
    "kind": {"enum": list(_KINDS)},
    **{key: {"type": "string"} for key in ("suite", "sha256")},
    **dict.fromkeys(("text_columns", "unscored"), _STRINGS),
    **{key: {"type": "object"} for key in ("encoders", "schema")},
}
_MANIFEST = Contract({"type": "object", "properties": _KEYS, "required": list(_KEYS)})


def export(suite: Suite, mode: Mode, folder: Path) -> list[str]:
    """Fit, or take the fit that was measured from the cache, and write it. Returns its notes."""
    from ticketproof.modes.fitted import storage

    if not isinstance(mode, Learned):
        raise TicketproofError(f"{mode.name} fits nothing; export takes fitted, tfidf or majority")
    if folder.is_file() or (not (folder / MANIFEST).is_file() and any(folder.glob("*"))):
        raise TicketproofError(f"{folder}: holds something else; name a new folder")
    with suppress(OSError, ValueError, LookupError, TypeError):  # a damaged one may be replaced
        if (other := json.loads((folder / MANIFEST).read_bytes())["suite"]) != suite.name:
            raise TicketproofError(f"{folder}: holds the classifier of {other}; name a new folder")
    notes, [model] = [*mode.check(), *mode.prepare()], mode.models
    if getattr(model, "examples", None):
        raise TicketproofError(
            f"{suite.name} cannot be exported: a language model has a vote, and it is shown dev "
            "tickets as examples. Ship the suite's folder instead"
        )
    storage.save(folder / MODEL, [model])
    locked, contract = locked_models(), suite.contract
    manifest = {
        "format": FORMAT,
        "suite": suite.name,
        "mode": mode.name,
        "kind": type(model).__name__,
        "encoders": {name: locked[name].revision for name in mode.encoders_of(model)},
        "text_columns": suite.options.text_columns,
        "unscored": [name for name in contract.fields if name not in contract.scored],
        "sha256": sha256(folder / MODEL),
        "schema": contract.schema,
    }
    write_text(folder / MANIFEST, json.dumps(manifest, ensure_ascii=False, indent=2) + "\n")
    return notes


@dataclass(frozen=True)
class ExportedSuite(Suite):
    manifest: dict[str, Any]

    def has(self, split: str) -> bool:
        return False


def read_export(folder: Path) -> ExportedSuite:
    if not (path := folder / MANIFEST).is_file():
        raise TicketproofError(f"{folder}: has no {MANIFEST}; `ticketproof export` writes one")
    manifest = decode_at(read_text(path), path)
    version = manifest.get("format") if isinstance(manifest, dict) else None
    if isinstance(version, int) and version > FORMAT:
        raise TicketproofError(f"{path}: written by a newer ticketproof; upgrade to read it")
    if problem := _MANIFEST.problem(manifest):
        raise TicketproofError(f"{path}: not as ticketproof writes it: {problem}")
    if not (folder / MODEL).is_file() or sha256(folder / MODEL) != manifest["sha256"]:
        raise TicketproofError(f"{folder / MODEL}: is missing or damaged; copy or export it again")
    for name, revision in manifest["encoders"].items():
        if getattr(locked_models().get(name), "revision", None) != revision:
            raise TicketproofError(f"{path}: needs {name} at {revision}, which this version lacks")
    scoring = Scoring(dict.fromkeys(manifest["unscored"], "none"))
    contract = check_schema(manifest["schema"], str(path)).scored_by(scoring)
    options = Options(text_columns=tuple(manifest["text_columns"]))
    return ExportedSuite(manifest["suite"], folder, contract, "", 0, options, manifest)


class Exported(Mode):
    """The mode that was exported, with its fit from the folder."""

    def __init__(self, suite: ExportedSuite, backend: Backend, settings: Settings) -> None:
        super().__init__(suite.manifest["mode"], Inputs.of(suite, "test"), backend, settings)
        self._suite = suite

    def identity(self) -> Identity:
        return Identity("exported", {"sha256": self._suite.manifest["sha256"]})

    def batch_size(self) -> int:
        return self._mode.batch_size()

    def prepare(self) -> list[str]:
        return self._mode.prepare()

    def answer(self, texts: Sequence[str]) -> list[Answer]:
        return self._mode.answer(texts)

    @cached_property
    def _mode(self) -> Mode:
        from ticketproof.modes.fitted import storage

        name = self._suite.manifest["kind"]
        home = _KINDS[name] and import_module(f"ticketproof.modes.fitted.{_KINDS[name]}")
        mode = mode_class(self.name)(self.name, self.inputs, self.backend, self.settings)
        assert isinstance(mode, Learned)
        mode.models = storage.load(self._suite.folder / MODEL, getattr(home, name, str))
        return mode
