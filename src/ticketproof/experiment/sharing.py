"""Sharing a host among its workers: a GPU each, and an equal part of the cores."""

import os
import subprocess
import sys

import psutil


def take_share(rank: int, workers: int, device: str) -> None:
    """Limit this process, which is number `rank` of `workers` on its host."""
    if workers == 1:
        return
    if "OMP_NUM_THREADS" not in os.environ:  # else each worker would start a thread per core
        threads = max(1, (_cores() + workers - 1 - rank) // workers)
        os.environ["OMP_NUM_THREADS"] = str(threads)
        if torch := sys.modules.get("torch"):  # too late for the variable
            torch.set_num_threads(threads)
    if device.lower() in ("auto", "cuda") and len(gpus := _gpus()) > 1:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpus[rank % len(gpus)]


def _cores() -> int:
    process = psutil.Process()
    physical = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    pinned = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # not on macOS
    return min(physical, len(pinned)) if pinned else physical


def _gpus() -> list[str]:
    """Found without torch, which would fix the set of visible devices by looking."""
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return [gpu.strip() for gpu in visible.split(",")]
    try:
        query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True, timeout=30).split()
    except (OSError, subprocess.SubprocessError):
        return []
