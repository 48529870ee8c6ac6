"""Small faults in the backend fail the experiment, and do not pass as numerical ties."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.real


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("dropped_line", "the prompt's tokens as sent have changed"),
        ("rope_base", "the answer differs"),
        ("scaled_layer", "the answer differs"),
    ],
)
def test_a_planted_fault_fails_the_run(pytestconfig, tmp_path, fault, cause):
    command = [sys.executable, "-m", "pytest", "-m", "gpu", "-p", "helpers.faults"]
    command += ["-k", "support and free", "--ticket-limit=16", f"--ticket-reports={tmp_path}"]
    done = subprocess.run(
        command,
        cwd=pytestconfig.rootpath,
        env=os.environ | {"FAULT": fault},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, cause in done.stdout) == (1, True), done.stdout
