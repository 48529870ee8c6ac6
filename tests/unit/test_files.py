"""Stored files: a damaged one is computed again, and a failed write names its file."""

import subprocess
import sys
from dataclasses import dataclass

import numpy as np
import pytest
from numpy.typing import NDArray

from ticketproof.files import cache_folder, recall, remember
from ticketproof.modes.fitted.storage import fit_once

PAST_THE_LIMIT = """
import pathlib, resource, signal, sys
from ticketproof.files import write_text
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
write_text(pathlib.Path(sys.argv[1]), "x" * 1000)
"""


@dataclass
class Weights:
    values: NDArray[np.float32]


def damaged(data):
    for place in range(len(data)):
        yield data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]
        yield data[:place].ljust(len(data), b"\0")


def test_no_damage_changes_a_cached_value(tmp_path):
    remember(path := tmp_path / "answer", value := {"raw": '{"topic":"a"}', "tokens": 12})
    for data in damaged(path.read_bytes()):
        path.write_bytes(data)
        assert recall(path) in (None, value)


def test_no_damage_changes_a_fitted_file():
    def fitted():
        return fit_once("key", Weights, lambda: [Weights(np.ones(3, np.float32))], reuse=True)

    fitted()
    path = cache_folder() / "fitted/key.safetensors"
    for data in damaged(path.read_bytes()):
        path.write_bytes(data)
        assert fitted()[0].values.tolist() == [1, 1, 1]


@pytest.mark.skipif(sys.platform == "win32", reason="sets a POSIX limit")
def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    (path := tmp_path / "dev.jsonl").write_text("old")
    done = subprocess.run([sys.executable, "-Bc", PAST_THE_LIMIT, path], capture_output=True)
    assert done.stderr.decode().strip().endswith(f"File too large: '{path}'")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
