"""A real model through `ticketproof run`: recorded once, then checked with no torch."""

import json
import subprocess
import sys

import pytest

pytestmark = pytest.mark.real


def test_a_repeat_is_green_cached_and_imports_no_torch(tmp_path):
    def run(*options):
        command = [sys.executable, "-X", "importtime", "-m", "ticketproof", "run", "dossiers"]
        command += ["--model=smollm2-135m", "--mode=constrained", "--limit=3", *options]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stdout
        rows = map(json.loads, (tmp_path / "reports/answers.jsonl").read_bytes().splitlines())
        return {row["seconds"] is None for row in rows}, " torch.nn" in done.stderr

    assert run("--snapshot-update") == ({False}, True)
    assert run("--require-baseline") == ({True}, False)
