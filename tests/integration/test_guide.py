"""The commands and code of docs/guide.md and docs/api.md, run as they are written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.exports import EXAMPLE, read_csv, read_jsonl


def blocks(page, language):
    text = (EXAMPLE.parent / page).read_text("utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def shell(script):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": path}
    done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(autouse=True)
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(EXAMPLE, tmp_path / "example"))


def test_init_prints_what_the_guide_shows():
    printed = shell(blocks("guide.md", "sh")[0]).splitlines()
    [shown] = blocks("guide.md", "text")
    assert [line for line in printed if line in shown.splitlines()] == shown.splitlines()


@pytest.mark.real
def test_a_newcomer_gets_through_both_pages():
    make, *rest = blocks("guide.md", "sh")
    shell(make)
    suite = sorted(Path("triage").iterdir())
    assert "18 passed" in shell("".join(rest))
    assert sorted(Path("triage").iterdir()) == suite
    assert Path("reports/report.html").exists()
    assert any(Path("__snapshots__").iterdir())
    header, *rows = read_csv("labelled.csv")
    assert [row[:3] for row in [header, *rows]] == read_csv("new.csv")
    assert [row[3] for row in rows] == ["Billing", "Delivery", "Technical", "Billing"]
    assert len(read_jsonl("labelled.jsonl")) == 4
    assert read_csv("shipped.csv") == [header, *rows]
    assert len(read_jsonl("triage/dev.jsonl")) == 34
    names = {"__name__": __name__}
    for code in blocks("api.md", "python"):
        exec(compile(code, "api.md", "exec"), names)
    assert names["result"].fields["Category"] == "Billing"
    assert names["triage"].topic == "delivery"


@pytest.mark.slow
def test_a_newcomers_own_function_goes_red():
    function, test, batched = blocks("pipeline.md", "python")
    Path("pipeline.py").write_text(function)
    Path("test_pipeline.py").write_text(test)
    assert "192 passed" in shell(blocks("pipeline.md", "sh")[0])
    Path("batched.py").write_text(batched)
    assert "192 passed" in shell("pytest --ticket-mode batched:hosted")
    Path("pipeline.py").write_text(function.replace('"printer": "P02"', '"printer":  "P03"'))
    assert blocks("pipeline.md", "text")[0] in shell("! pytest")


@pytest.mark.real
def test_a_newcomers_own_function_meets_fitted():
    Path("pipeline.py").write_text(blocks("pipeline.md", "python")[0])
    assert "fitted against rules" in shell(blocks("pipeline.md", "sh")[1])
