"""A user's function as a mode, through pytest."""

import json

import pytest
from helpers.project import TEST_FILE, Project

PIPELINE = """\
import json, pathlib, ticketproof

{decorator}
def route(text):
    with open("calls.jsonl", "a") as file:
        print(json.dumps({{"event": "answer", "texts": [text]}}), file=file)
    number, wrong = int(text.split()[1]), int(pathlib.Path("wrong").read_text())
    return {{"topic": "ab"[(number + (number < wrong)) % 2]}}
"""


def with_pipeline(folder, decorator="", options=""):
    project = Project(folder, tickets=20)
    project.write("desk/pipeline.py", PIPELINE.format(decorator=decorator))
    project.write("tests/test_triage.py", TEST_FILE.replace("constrained", "desk.pipeline:route"))
    project.write("triage/suite.toml", options)
    project.write("wrong", "0")
    return project


def test_it_has_tests_snapshots_and_gates_under_its_name(tmp_path):
    project = with_pipeline(tmp_path, options="gates.route.min.exact = 0.95")
    assert "test_ticket[triage-route-t0] PASSED" in project.pytest("-v", "--snapshot-update").output
    project.write("wrong", "2")
    result = project.pytest()
    assert "2 failed, 18 passed" in result.output
    assert "gate failed: triage route, min.exact = 0.95" in result.output
    assert project.pytest("-k", "t7", "--ticket-concurrency=8").batches == [["text 7"]]


def test_a_misspelt_gate_fails(tmp_path):
    project = with_pipeline(tmp_path, options="gates.rout.min.exact = 0.95")
    result = project.pytest()
    assert result.status == 1 and "is it misspelt?" in result.output


@pytest.mark.parametrize(("decorator", "calls"), [("", 20), ("@ticketproof.mode(version='1')", 0)])
def test_it_is_cached_only_with_a_version(tmp_path, decorator, calls):
    project = with_pipeline(tmp_path, decorator)
    project.pytest()
    assert len(project.pytest().batches) == calls


def test_an_exception_is_shown_once_with_its_traceback(tmp_path):
    project = with_pipeline(tmp_path)
    project.write("wrong", "oops")
    output = project.pytest().output
    assert output.count('pipeline.py", line 7, in route') == 1 and "tenacity" not in output
    assert project.counts["errors"] == 20


def test_answers_that_vary_are_judged_by_the_paired_gate_alone(tmp_path):
    project = with_pipeline(tmp_path, options="modes.route.varies = true")
    project.pytest("--snapshot-update")
    for wrong, status in ((3, 0), (9, 1)):
        project.write("wrong", str(wrong))
        result = project.pytest()
        assert (result.status, "20 passed" in result.output) == (status, True)
    assert project.pytest("-k", "t19").status == 0


def test_a_loss_of_answers_that_vary_can_be_accepted_but_not_deepened(tmp_path):
    project = with_pipeline(tmp_path, options="modes.route.varies = true")
    project.pytest("--snapshot-update")
    for command in (["init", "-qb", "main"], ["add", "."], ["commit", "-qm", "Record"]):
        project.git(*command)
    project.write("wrong", "8")
    project.pytest("--snapshot-update")
    project.pytest("--ticket-baseline-ref=main")
    project.write("ticketproof-accepted.txt", project.summary["gates"][0]["accept"])
    for wrong, status in ((9, 0), (16, 1)):
        project.write("wrong", str(wrong))
        assert project.pytest("--ticket-baseline-ref=main").status == status


def test_two_functions_with_one_name_are_refused(tmp_path):
    project = with_pipeline(tmp_path)
    project.write("other.py", "def route(text): ...")
    result = project.pytest("--ticket-mode=desk.pipeline:route", "--ticket-mode=other:route")
    assert result.status == 2
    assert result.output.count("two functions are named route, in desk.pipeline and other") == 1


@pytest.mark.slow
def test_a_function_of_the_test_file_under_xdist(tmp_path):
    project = Project(tmp_path, tickets=20)
    own = "async def always_a(text): return {'topic': 'a'}\n"
    project.write("tests/test_triage.py", own + TEST_FILE.replace('"constrained"', "always_a"))
    assert project.spawn("-n2", "--snapshot-update").status == 0
    assert "20 snapshots passed" in project.spawn("-n2", "--ticket-mode=always_a").output
    assert [json.loads(row["raw"]) for row in project.rows] == [{"topic": "a"}] * 20
