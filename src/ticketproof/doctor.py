"""Whether this machine can run a model, and whether the last report is whole."""

import json
import os
import platform
import shutil
import sys
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

import psutil
from huggingface_hub import constants, try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from ticketproof.backends.local.hardware import Hardware, choose_hardware, main_memory, why_no_cuda
from ticketproof.backends.server.llama import LlamaCpp, find_program, gguf_files
from ticketproof.backends.store import (
    LockedModel,
    find_locked,
    fingerprint,
    local_path,
    models_folder,
    obtain,
)
from ticketproof.errors import TicketproofError
from ticketproof.files import cache_folder
from ticketproof.reporting.folder import SUMMARY, check_report, read_report
from ticketproof.settings import DEFAULT_MODEL, Settings
from ticketproof.suite import Suite, load_suite
from ticketproof.text import first_line, printable

_RERUN = "run again for a fresh report"

_WORKING_BYTES = 500_000_000  # beside the weights, for the smallest of runs
_TOLERANCE = 0.05  # of the largest result; bfloat16's rounding is a tenth of that
_CUDA_FIX = (
    "make `nvidia-smi` list the GPU, and install a torch built for its CUDA version "
    "(https://pytorch.org/get-started/locally/); or pass --device cpu"
)


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "problem"]  # a note stops no run
    topic: str
    detail: str
    fix: str | None = None

    def __str__(self) -> str:
        line = f"{self.state:9}{self.topic:14}{printable(self.detail)}"
        return f"{line}\n{'':23}fix: {printable(self.fix)}" if self.fix else line


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count / 1e3:.1f} kB"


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


def diagnose(settings: Settings, reports: Path | None, suites: Sequence[str]) -> Iterator[Finding]:
    """With no `reports`, the default folder is checked if it holds a report."""
    named = [load_suite(suite) for suite in suites]
    weights = find_weights(settings.model or DEFAULT_MODEL)
    yield check_python()
    hardware = None
    if not weights.is_gguf:
        hardware = yield from check_torch(settings, weights.parameters)
    yield weights.finding
    if weights.is_gguf:  # llama.cpp keeps in main memory what the GPU cannot hold
        yield check_memory(weights.stored, "cpu")
    elif hardware and weights.stored:
        loaded = weights.parameters * (4 if hardware.dtype == "float32" else 2)
        yield check_memory(loaded, hardware.device)
    if weights.stored:
        yield check_disk(models_folder(), weights.missing)
    yield check_cache()
    yield _check_llama(settings, weights)
    if reports or Path("reports", SUMMARY).exists():
        yield from _check_reports(reports or Path("reports"), named)


def _check_llama(settings: Settings, weights: Weights) -> Finding:
    try:
        program = find_program()
    except TicketproofError as error:
        cause, _, fix = str(error).partition(". ")
        if weights.is_gguf:
            return Finding("problem", "llama-server", cause, fix)
        return Finding("note", "llama-server", f"{cause}; only GGUF models need it", fix)
    if not weights.is_gguf or weights.finding.state != "ok":  # `LlamaCpp` would download them
        return Finding("ok", "llama-server", program)
    try:
        details = LlamaCpp(settings).identity().details
    except TicketproofError as error:
        fix = "install a build of llama.cpp for this device, or name another"
        return Finding("problem", "llama-server", str(error), fix)
    return Finding("ok", "llama-server", f"{program}: {details['server']} on {details['device']}")


def _check_reports(folder: Path, named: Sequence[Suite]) -> Iterator[Finding]:
    try:
        names = {run.suite for run in read_report(folder).runs}
    except TicketproofError as error:
        yield Finding("problem", "reports", str(error), _RERUN)
        return
    suites = {suite.name: suite for suite in named if suite.name in names}
    for name in sorted(names - suites.keys()):
        try:
            suites[name] = load_suite(name)
        except TicketproofError as error:
            detail = f"not compared with its suite {name}: {error}"
            yield Finding("note", "reports", detail, "name the suite's folder with --suite")
    for problem in (problems := check_report(folder, suites.values())):
        yield Finding("problem", "reports", problem, _RERUN)
    if not problems:
        others = " and with ".join(["each other", *sorted(suites)])
        yield Finding("ok", "reports", f"{folder}: its files agree with {others}")


def check_python() -> Finding:
    where = f"{platform.system()} {platform.machine()}, {sys.executable}"
    return Finding("ok", "python", f"{platform.python_version()} on {where}")


def check_torch(settings: Settings, parameters: float) -> Generator[Finding, None, Hardware | None]:
    """Returns the hardware that a run would use, if there is any."""
    for library in ("torch", "transformers", "llguidance"):
        try:
            yield Finding("ok", library, import_module(library).__version__)
        except Exception as error:  # a broken install can raise anything
            fix = f"pip install --force-reinstall {library}"
            yield Finding("problem", library, f"cannot be imported: {error}", fix)
            return None
    try:
        hardware = choose_hardware(settings.device, settings.dtype, parameters)
    except TicketproofError as error:
        fix = _CUDA_FIX if "cuda is not usable" in str(error) else "leave the choice to `auto`"
        yield Finding("problem", "device", str(error), fix)
        return None
    yield Finding("ok", "device", f"{hardware.device} ({hardware.processor}), {hardware.dtype}")
    if settings.device.lower() == "auto" and (why := why_no_cuda()):
        if shutil.which("nvidia-smi"):
            yield Finding("problem", "cuda", f"a driver is here, yet unused: {why}", _CUDA_FIX)
        else:
            yield Finding("note", "cuda", f"no NVIDIA driver, so not used ({why})")
    yield _check_computation(hardware)
    return hardware


def _check_computation(hardware: Hardware) -> Finding:
    """A GPU can be listed, yet have no kernels in this build of torch."""
    import torch
    from torch.nn.functional import scaled_dot_product_attention

    def attend(x: torch.Tensor) -> torch.Tensor:  # [1, head, token, width]
        return scaled_dot_product_attention(x, x, x @ x, is_causal=True).cpu().double()

    sample = torch.randn(1, 2, 64, 64, generator=torch.Generator().manual_seed(0)) / 4
    wanted = attend(sample.double())
    fix = "try --dtype float32; if that fails too, install a torch that supports this device"
    try:
        found = attend(sample.to(hardware.device, getattr(torch, hardware.dtype)))
    except RuntimeError as error:
        return Finding("problem", "computation", first_line(error), fix)
    gap = float((found - wanted).abs().max() / wanted.abs().max())
    detail = f"a matrix product and attention are within {gap:.1e} of float64"
    if gap <= _TOLERANCE:
        return Finding("ok", "computation", detail)
    return Finding("problem", "computation", f"results are off by {gap:.0%}", fix)


def check_memory(weights: float, device: str) -> Finding:
    needed, free = weights + _WORKING_BYTES, _free_memory(device)
    detail = f"{size(free)} free on {device}; the model needs at least {size(needed)}"
    if free >= needed:
        return Finding("ok", "memory", detail)
    return Finding("problem", "memory", detail, "stop other programs, or choose a smaller model")


def _free_memory(device: str) -> int:
    if device.startswith("cuda"):
        import torch

        return torch.cuda.mem_get_info(device)[0]
    return min(int(psutil.virtual_memory().available), main_memory())


def check_disk(folder: Path, needed: int) -> Finding:
    nearest = _nearest(folder)
    free = shutil.disk_usage(nearest).free
    detail = f"{size(free)} free in {folder}; {size(needed) if needed else 'nothing'} to download"
    fix = "point TICKETPROOF_MODELS at a writable folder with room"
    if needed and not _can_write(nearest):
        return Finding("problem", "disk", f"cannot download into {folder}: not writable", fix)
    if needed > free:
        return Finding("problem", "disk", detail, f"make room, or {fix}")
    return Finding("ok", "disk", detail)


def check_cache() -> Finding:
    if _can_write(_nearest(folder := cache_folder())):
        return Finding("ok", "cache", str(folder))
    fix = "point TICKETPROOF_CACHE at a writable folder"
    return Finding("problem", "cache", f"{folder} is not writable", fix)


def _nearest(folder: Path) -> Path:
    """`folder`, or the place in which it would be created."""
    return next(p for p in (folder, *folder.absolute().parents) if os.access(p, os.F_OK))


def _can_write(folder: Path) -> bool:
    return folder.is_dir() and os.access(folder, os.W_OK)
