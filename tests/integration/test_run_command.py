"""`ticketproof run`, in a real process and with a mode that needs no model."""

import json
import subprocess
import sys

import pytest

from ticketproof.settings import OPTIONS

pytestmark = pytest.mark.slow


def run(folder, *arguments):
    command = [sys.executable, "-m", "ticketproof", "run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_it_records_and_checks_in_the_current_folder_whatever_project_that_is(tmp_path):
    (tmp_path / "conftest.py").write_text("raise SystemExit('not ours')")
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --unknown\n")
    arguments = ["support", "--mode", "majority", "--limit", "12"]
    done = run(tmp_path, *arguments, "--require-baseline", "--junitxml", "junit.xml")
    assert done.returncode == 1
    assert "12 tests: there is no baseline, and one is required" in done.stdout
    assert "ticketproof run support --mode majority --limit 12" in done.stdout
    assert (tmp_path / "junit.xml").read_text().count("<failure") == 12

    assert run(tmp_path, *arguments, "--snapshot-update").returncode == 0
    assert len(list(tmp_path.glob("__snapshots__/support.test.majority.*"))) == 1
    assert run(tmp_path, *arguments, "--require-baseline", "-n", "2", "-k", "00").returncode == 0
    assert json.loads((tmp_path / "reports/summary.json").read_text())["runs"][0]["total"] == 9


def test_in_ci_a_suite_needs_no_snapshots_until_it_has_some(tmp_path, monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert run(tmp_path, "support", "--mode", "majority").returncode == 0
    run(tmp_path, "support", "--mode", "majority", "--snapshot-update")
    assert run(tmp_path, "support", "--mode", "tfidf").returncode == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["nowhere"], "is not a folder"), (["support", "-k", "nothing"], "no ticket matches")],
)
def test_bad_usage_exits_with_2(tmp_path, arguments, cause):
    done = run(tmp_path, *arguments)
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert not list(tmp_path.iterdir())


def test_it_has_every_option_of_the_plugin(tmp_path):
    usage = run(tmp_path, "--help").stdout
    assert all(f"--{key.replace('_', '-')}" in usage for key in OPTIONS if key != "suite")


def test_an_idle_plugin_imports_next_to_nothing(tmp_path):
    (tmp_path / "test_it.py").write_text(
        "import sys\n"
        "def test_idle():\n"
        "    assert not {'ticketproof.suite', 'jsonschema_rs', 'torch'} & sys.modules.keys()\n"
    )
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "-p", "ticketproof"]
    assert subprocess.run(command, cwd=tmp_path, timeout=120).returncode == 0
