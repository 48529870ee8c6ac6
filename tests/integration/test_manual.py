"""The manual's commands and code, run as they are written, and its links."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers.exports import EXAMPLE, read_csv, read_jsonl
from typer.main import get_command

from ticketproof.cli import app
from ticketproof.settings import OPTIONS
from ticketproof.suite import load_suite

ROOT = EXAMPLE.parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("fixtures/*/README.md")]
PAGES += [ROOT / "reports/README.md"]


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
def test_a_newcomer_gets_through_the_guide():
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
    for code in blocks("guide.md", "python"):
        exec(compile(code, "guide.md", "exec"), names)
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


def test_the_zendesk_shaped_export_becomes_a_suite():
    shell(blocks("suites.md", "sh")[0])
    newest = load_suite("desk").read("test")
    assert sorted(ticket.expected["tags"] for ticket in newest) == [["damaged"], ["late", "refund"]]
    assert {ticket.columns["channel"] for ticket in newest} == {"web", "chat"}


@pytest.mark.slow
def test_the_reports_page():
    [session] = blocks("reports.md", "console")
    _, *rows, command = session.splitlines()
    Path("made.jsonl").write_text("\n".join(rows))
    assert "hosted" in shell(blocks("reports.md", "sh")[0] + command.removeprefix("$ "))
    assert Path("out/report.html").exists()


@pytest.mark.real
def test_the_modes_page():
    assert "fitted against tfidf" in shell(blocks("modes.md", "sh")[0])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_commands_that_need_other_hardware_at_least_parse():
    text = "\n".join(page.read_text("utf-8") for page in PAGES).replace("\\\n", " ")
    commands = re.findall(r"^(?:\$ )?ticketproof (\w+) (-.*|[^|]*?)$", text, re.M)
    known = get_command(app).commands
    typed = [(name, rest) for name, rest in commands if name in known]
    assert len(typed) > 20
    for name, rest in typed:
        known[name].make_context(name, shlex.split(rest, comments=True))
    flags = {flag.replace("-", "_") for flag in re.findall(r"--ticket-([a-z-]+)", text)}
    assert flags == OPTIONS.keys()
