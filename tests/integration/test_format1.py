"""What release 0.1.0 wrote still opens, whole. `format1/` holds its files, unedited."""

import json
import shutil
from pathlib import Path

import pytest
from helpers.project import Project

from ticketproof.modes.fitted import storage
from ticketproof.modes.fitted.tfidf import TfidfModel
from ticketproof.reporting import read_report
from ticketproof.suite import load_suite

SAMPLES = Path(__file__).with_name("format1")
ROWS = list(map(json.loads, (SAMPLES / "report/answers.jsonl").read_bytes().splitlines()))


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path)
    shutil.copytree(SAMPLES / "snapshots", tmp_path / "tests/__snapshots__")
    project.configure("ticket_require_baseline = true")
    project.git("init", "-qb", "main")
    project.git("add", ".")
    project.git("commit", "-qm", "Record")
    return project


@pytest.mark.parametrize(
    ("options", "not_run"),
    [
        (["--ticket-mode=tfidf"], ["constrained"]),
        (["--ticket-mode=tfidf,constrained", "--ticket-from-snapshots"], []),
    ],
)
def test_a_suite_and_its_snapshots_in_the_tree_and_at_the_merge_base(project, options, not_run):
    suite = f"--ticket-suite={SAMPLES / 'desk'}"
    project.pytest(suite, "--ticket-baseline-ref=main", *options)
    failed = [gate["mode"] for gate in project.summary["gates"] if gate["status"] != "passed"]
    assert failed == not_run
    answers = [(row["mode"], row["id"], row["raw"]) for row in project.rows]
    assert answers == [(row["mode"], row["id"], row["raw"]) for row in ROWS][: len(answers)]
    for run in project.summary["runs"]:
        assert (run["baseline"]["compared"], run["baseline"]["changed"]) == (run["total"], 0)


def test_a_report():
    rows = [row for run in read_report(SAMPLES / "report").runs for row in run.rows]
    found = [(row.ticket.text, row.answer.raw, row.verdict.exact) for row in rows]
    assert found == [(row["text"], row["raw"], row["exact"]) for row in ROWS]


def test_todays_reports_have_every_key_that_it_had(project):
    project.pytest(f"--ticket-suite={SAMPLES / 'desk'}", "--ticket-mode=tfidf")
    then = json.loads((SAMPLES / "report/summary.json").read_bytes())
    assert project.summary.keys() >= then.keys()
    assert project.summary["runs"][0].keys() >= then["runs"][0].keys()
    assert project.summary["runs"][0]["rates"] == then["runs"][0]["rates"]
    assert project.rows[0].keys() >= ROWS[0].keys()


def test_a_fitted_file():
    [model] = storage.load(SAMPLES / "tfidf.safetensors", TfidfModel)
    predicted = model.predict([ticket.text for ticket in load_suite(SAMPLES / "desk").read("test")])
    rows = (row for row in ROWS if row["mode"] == "tfidf")
    assert [json.loads(label) for [label] in predicted] == [
        json.loads(r["raw"])["Topic"] for r in rows
    ]
