"""Fitted files: dataclasses of plain data and arrays, as safetensors. Nothing is pickled.

Fields are stored by their places, so a new one comes last and has a default.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
import safetensors.numpy
from filelock import FileLock
from safetensors import SafetensorError

from ticketproof.errors import TicketproofError
from ticketproof.files import cache_folder, replacing

FORMAT = 2
T = TypeVar("T")


def fit_once(key: str, kind: type[T], fit: Callable[[], list[T]], reuse: bool) -> list[T]:
    """What is stored under `key`, fitted by whichever worker comes first."""
    path = cache_folder() / "fitted" / f"{key}.safetensors"
    with ExitStack() as stack:
        # A read-only or damaged cache only costs time.
        with suppress(OSError, SafetensorError, LookupError, ValueError):
            if reuse:
                path.parent.mkdir(parents=True, exist_ok=True)
                stack.enter_context(FileLock(path.with_suffix(".lock")))
                return load(path, kind)
        fitted = fit()
        with suppress(OSError, SafetensorError):
            save(path, fitted)
        return fitted


def save(path: Path, value: Sequence[object]) -> None:
    arrays: dict[str, Any] = {}

    def flatten(part: Any) -> Any:
        if is_dataclass(part):
            return [getattr(part, field.name) for field in fields(part)]
        arrays[name := str(len(arrays))] = np.asarray(part, order="C")
        return name

    outline = json.dumps({"format": FORMAT, "value": value}, default=flatten)
    arrays["outline"] = np.frombuffer(outline.encode(), np.uint8)
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(arrays | {"checksum": _checksum(arrays)}))


def _checksum(arrays: Mapping[str, Any]) -> Any:
    total = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        total.update(repr((name, array.dtype.str, array.shape)).encode())
        total.update(array.data)
    return np.frombuffer(total.digest(), np.uint8)


def load(path: Path, kind: type[T]) -> list[T]:
    """The types come from the annotations of `kind`, so a file cannot name one."""
    arrays = safetensors.numpy.load_file(path)
    checksum = arrays.pop("checksum", None)  # which format 1 lacks
    if checksum is not None and not np.array_equal(checksum, _checksum(arrays)):
        raise SafetensorError(f"{path}: is damaged")
    outline = json.loads(arrays["outline"].tobytes())
    if outline["format"] > FORMAT:
        raise TicketproofError(f"{path}: written by a newer ticketproof; upgrade, or delete it")

    def build(part: Any, hint: Any) -> Any:
        origin, parameters = get_origin(hint), get_args(hint)
        if part is None:
            return None
        if type(None) in parameters:
            return build(part, parameters[0])
        if origin is np.ndarray:
            return arrays[part]
        if getattr(hint, "__name__", None) == "Tensor":  # `tfidf` does without torch
            return import_module("torch").from_numpy(arrays[part])
        if origin is list:
            return [build(item, parameters[0]) for item in part]
        if isinstance(hint, type) and is_dataclass(hint):
            if outline["format"] == 1 and hasattr(hint, "from_format_1"):
                return hint.from_format_1(part[0], arrays[part[1]])
            return hint(*map(build, part, get_type_hints(hint).values()))
        return part

    return [build(part, kind) for part in outline["value"]]
