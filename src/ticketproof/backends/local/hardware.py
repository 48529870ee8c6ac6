"""Choosing the device and dtype. The choice is remembered, so a cached run needs no torch."""

import json
import os
import platform
import re
import sys
from contextlib import suppress
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

import psutil

from ticketproof.errors import TicketproofError
from ticketproof.files import cache_folder, digest, write_text
from ticketproof.text import first_line

DTYPES = ("bfloat16", "float16", "float32")
_SPELLINGS = {"bf16": "bfloat16", "fp16": "float16", "half": "float16", "fp32": "float32"}
_WEIGHTS_SHARE = 2 / 3  # of a device's memory; keys, values and the rest need the remainder
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")

# Read as torch loads. Its threads otherwise spin so long for one another that a single busy core
# slows a run several times over.
if "OMP_WAIT_POLICY" not in os.environ:
    os.environ.setdefault("GOMP_SPINCOUNT", "5000")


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
        memory = main_memory() if found.name == "cpu" else found.memory
        dtype = "float32" if 4 * parameters <= _WEIGHTS_SHARE * memory else found.half
    return Hardware(found.name, dtype, found.processor)


def main_memory() -> int:
    total: int = psutil.virtual_memory().total
    with suppress(OSError, ValueError):  # psutil sees the whole host
        return min(total, int(_CONTAINER_LIMIT.read_text()))
    return total


def _find(device: str) -> _Device:
    memo = cache_folder() / "hardware" / digest([device, _machine_state()])
    if "torch" not in sys.modules:
        with suppress(OSError, ValueError):
            return _Device(**json.loads(memo.read_bytes()))
    found = _probe(device)
    with suppress(OSError):
        write_text(memo, json.dumps(asdict(found)))
    return found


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


def _machine_state() -> list[object]:
    """What must change for torch to see other hardware."""
    return [
        platform.node(),
        round(psutil.boot_time() / 60),
        sys.prefix,
        version("torch"),
        os.environ.get("CUDA_VISIBLE_DEVICES"),
        sorted(map(str, Path("/dev").glob("nvidia[0-9]*"))),
    ]


def _probe(device: str) -> _Device:
    import torch

    if device == "auto":
        present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}
        device = next(filter(present.get, present), "cpu")
    if device.startswith("cuda"):
        if problem := why_no_cuda():
            raise TicketproofError(f"the device {device} is not usable: {problem}")
        if (torch.device(device).index or 0) >= (count := torch.cuda.device_count()):
            raise TicketproofError(f"the device {device} does not exist: there are {count} GPUs")
        gpu = torch.cuda.get_device_properties(device)
        return _Device(
            device, gpu.name, gpu.total_memory, "bfloat16" if gpu.major >= 8 else "float16"
        )
    if device == "mps":
        if not torch.backends.mps.is_available():
            raise TicketproofError("the device mps is not usable: it needs a Mac with Metal")
        return _Device(device, "Apple GPU", torch.mps.recommended_max_memory(), "bfloat16")
    processor = str(torch.cpu.get_capabilities().get("cpu_name") or platform.machine())
    return _Device(device, processor, main_memory(), "bfloat16")
