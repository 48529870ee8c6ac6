"""The device and dtype, and how much work goes together on each kind of device.

torch is asked only where there may be a GPU, so elsewhere a cached run does without it.
"""

import ctypes
import gc
import os
import platform
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ticketproof.errors import TicketproofError
from ticketproof.text import first_line

DTYPES = ("bfloat16", "float16", "float32")
_SPELLINGS = {"bf16": "bfloat16", "fp16": "float16", "half": "float16", "fp32": "float32"}
_WEIGHTS_SHARE = 2 / 3  # of a device's memory; keys, values and the rest need the remainder
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


# Read as torch loads. Its threads otherwise spin so long for one another that a single busy core
# slows a run several times over.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")
# On CUDA, it would hand some products to Triton, which needs a C compiler.
os.environ.setdefault("TORCH_DISABLE_NATIVE_JIT", "1")


@dataclass(frozen=True)
class Hardware:
    device: str  # as torch spells it: cpu, mps, cuda or cuda:1
    dtype: str
    processor: str


@dataclass(frozen=True)
class _Device:
    name: str
    processor: str
    memory: int  # all of it rather than what is free, so that a busy day changes no answer
    half: str  # the dtype for a model that is too large for float32


def choose_hardware(device: str, dtype: str, parameters: float = 0) -> Hardware:
    """`auto` is float32, whose answers are the same on every machine, if the model fits."""
    device, dtype = device.lower(), _SPELLINGS.get(dtype.lower(), dtype.lower())
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", device):
        raise TicketproofError(f"unknown device {device!r}; use auto, cpu, mps, cuda or cuda:N")
    if dtype not in ("auto", *DTYPES):
        raise TicketproofError(f"unknown dtype {dtype!r}; use auto, {', '.join(DTYPES)}")
    found = _find(device)
    if dtype == "auto":
        dtype = "float32" if 4 * parameters <= _WEIGHTS_SHARE * found.memory else found.half
    return Hardware(found.name, dtype, found.processor)


def main_memory() -> int:
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # psutil sees the whole host
        return min(total, int(_CONTAINER_LIMIT.read_text()))
    return total


def why_no_cuda() -> str | None:
    import torch

    if torch.version.cuda is None and torch.version.hip is None:
        return f"torch {torch.__version__} was built without CUDA; install a CUDA build"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return "CUDA_VISIBLE_DEVICES hides every GPU; unset it"
    try:
        torch.cuda.init()
    except (RuntimeError, AssertionError) as error:
        return first_line(error)
    return None


def _find(device: str) -> _Device:
    if device == "cpu" or (device == "auto" and not _may_have_gpu()):
        return _Device("cpu", _processor(), main_memory(), "bfloat16")
    import torch

    if device == "auto":
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        return _find(next(filter(present.get, present), "cpu"))
    if device.startswith("cuda"):
        if problem := why_no_cuda():
            raise TicketproofError(f"the device {device} is not usable: {problem}")
        if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
            raise TicketproofError(f"the device {device} does not exist: there are {count} GPUs")
        gpu = torch.cuda.get_device_properties(device)
        return _Device(
            device, gpu.name, gpu.total_memory, "bfloat16" if gpu.major >= 8 else "float16"
        )
    if not torch.backends.mps.is_available():
        raise TicketproofError("the device mps is not usable: it needs a Mac with Metal")
    return _Device(device, "Apple GPU", torch.mps.recommended_max_memory(), "bfloat16")


def _may_have_gpu() -> bool:
    drivers = any(Path("/dev", name).exists() for name in ("nvidiactl", "kfd", "dxg", "nvhost-gpu"))
    return drivers or platform.system() == "Darwin" or bool(shutil.which("nvidia-smi"))


def _processor() -> str:
    with suppress(OSError):
        if name := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return name[1].strip()
    return platform.processor() or platform.machine()


@dataclass(frozen=True)
class Sizes:
    batch: int  # tickets
    pass_tokens: int  # in one forward pass
    piece_tokens: int  # of one ticket in one attention call
    spare_pairs: int  # of a query and a key: this much padding costs less than another call
    spare_tokens: int  # a pass this small waits for memory, so guesses ride along for free
    head_rows: int  # whose logits are computed at once
    encoder_tokens: int  # in one pass of a sentence encoder


def sizes_for(device: str) -> Sizes:
    # A CPU wants work that stays in its caches; a GPU wants few, large calls.
    if device == "cpu":
        return Sizes(64, 512, 128, 512, 32, 128, 512)
    if device == "mps":
        return Sizes(64, 2048, 256, 1 << 15, 128, 256, 4096)
    return Sizes(256, 8192, 256, 1 << 16, 1024, 1024, 16_384)


def wave_bytes(device: str, weights: int) -> int:
    """The room for keys and values. A batch that needs more goes in waves."""
    if device == "cpu":
        return weights // 3 + (300 << 20)
    return (_find(device).memory - weights) // 4


def release_memory() -> None:
    """Hand freed weights back to the system. glibc would keep most of them."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
