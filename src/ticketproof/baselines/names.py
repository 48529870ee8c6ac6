"""A baseline is one file per suite, split, mode and model."""

import glob
import re
from pathlib import Path

from ticketproof.files import digest
from ticketproof.settings import BASELINE_EXTENSION


def baseline_path(folder: Path, suite: str, split: str, mode: str, model: str) -> Path:
    name = re.sub(r"[^\w.+@-]+", "-", model)[:80]
    if name != model:
        name += "-" + digest(model)[:6]  # `a/b` and `a:b` are two models
    return folder / f"{suite}.{split}.{mode}.{name}.{BASELINE_EXTENSION}"


def recorded_paths(folder: Path, suite: str, split: str, mode: str) -> list[Path]:
    """The baselines of every model."""
    return sorted(folder.glob(f"{glob.escape(suite)}.{split}.{mode}.*.{BASELINE_EXTENSION}"))
