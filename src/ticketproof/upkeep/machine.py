"""Whether this machine can compute, and has the room to."""

import os
import platform
import shutil
import sys
from collections.abc import Generator
from importlib import import_module
from pathlib import Path

import psutil

from ticketproof.backends.local.hardware import Hardware, choose_hardware, main_memory, why_no_cuda
from ticketproof.errors import TicketproofError
from ticketproof.files import cache_folder
from ticketproof.settings import Settings
from ticketproof.text import first_line
from ticketproof.upkeep.finding import Finding, size

_WORKING_BYTES = 500_000_000  # beside the weights, for the smallest of runs
_TOLERANCE = 0.05  # of the largest result; bfloat16's rounding is a tenth of that
_CUDA_FIX = (
    "make `nvidia-smi` list the GPU, and install a torch built for its CUDA version "
    "(https://pytorch.org/get-started/locally/); or pass --device cpu"
)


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
