"""Comparing with a baseline, and updating it without ever losing an entry."""

import json

import pytest
from helpers.project import SCHEMA, TEST_FILE, A, B, Project

from ticketproof.snapshots.file import read_snapshots


@pytest.fixture
def project(tmp_path):
    """Its baseline has `a` for every ticket, and it uses no cache."""
    project = Project(tmp_path / "project")
    project.configure("ticket_no_cache = true")
    assert project.pytest("--snapshot-update").status == 0
    return project


def recorded(project):
    return {name: e.answer.raw for name, e in read_snapshots(project.baseline).snapshots.items()}


def test_a_changed_answer_fails_until_it_is_recorded(project):
    project.script({1: B, 2: "CUT"})
    result = project.pytest("--ticket-require-baseline")
    assert "2 failed, 3 passed" in result.output
    assert f"baseline: {A}\n  answered: {B}" in result.output
    assert "1 fixed, 1 broken" in result.output
    assert "record it again: pytest " in result.output
    project.script({1: B})
    assert "1 fixed" in project.pytest("--snapshot-update").output
    assert recorded(project)["t1"] == B
    assert project.pytest().status == 0


def test_another_model_has_no_baseline_unless_one_is_required(project):
    project.script({1: B})
    assert project.pytest("--ticket-model=other").status == 0
    assert "5 failed" in project.pytest("--ticket-model=other", "--ticket-require-baseline").output


def test_an_outdated_baseline_says_how(project):
    project.tickets[0]["text"] = "reworded"
    project.tickets[1]["expected"] = {"topic": "a"}
    project.tickets[2]["id"] = "new"
    project.save_tickets()
    output = project.pytest().output
    assert "3 failed" in output
    for how in ("text has changed", "label has changed", "ticket is missing"):
        assert how in output
    project.write("triage/prompt.txt", "Be brief.")
    project.write("triage/schema.json", json.dumps(SCHEMA | {"title": "Triage"}))
    assert "date: the prompt and the schema have changed" in project.pytest("-k", "t4").output


@pytest.mark.parametrize(
    ("answers", "option"),
    [
        ({}, "--ticket-limit=2"),
        ({}, "-kt1"),
        ({}, "--collect-only"),
        ({0: "RAISE"}, "-q"),
        ({2: "ERROR"}, "-x"),
        ({2: "INTERRUPT"}, "-q"),
    ],
)
def test_no_partial_or_failing_update_loses_an_entry(project, answers, option):
    before = project.baseline.read_bytes()
    del project.tickets[4]
    project.save_tickets()
    project.script(answers)
    project.pytest("--snapshot-update", option)
    assert project.baseline.read_bytes() == before


def test_a_whole_passing_update_prunes(project):
    del project.tickets[4]
    project.save_tickets()
    assert project.pytest().status == 0
    project.pytest("--snapshot-update")
    assert list(recorded(project)) == ["t0", "t1", "t2", "t3"]


def test_an_error_that_its_test_forgives_is_not_recorded(project):
    project.write("tests/test_triage.py", TEST_FILE.replace("ticket_case.check()", "pass"))
    project.tickets[4]["id"] = "new"
    project.save_tickets()
    project.script({1: B, 4: "ERROR"})
    assert project.pytest("--snapshot-update").status == 0
    assert recorded(project) == {"t0": A, "t1": B, "t2": A, "t3": A, "t4": A}


def test_a_partial_update_does_not_vouch_for_the_other_entries(project):
    project.write("triage/prompt.txt", "Be brief.")
    project.pytest("--snapshot-update", "--ticket-limit=3")
    assert "2 failed, 3 passed" in project.pytest().output
    project.pytest("--snapshot-update")
    assert project.baseline.read_text().count("prompt:") == 1


def test_a_tie_passes_is_counted_and_is_not_recorded(project):
    before = project.baseline.read_bytes()
    project.script({1: B}, ties=["text 1"])
    assert project.pytest("--ticket-dtype=float16", "--snapshot-update").status == 0
    assert project.baseline.read_bytes() == before
    result = project.pytest()
    assert (result.status, "Numerical ties: t1." in result.output) == (0, True)
    assert [row["id"] for row in project.rows if row["tie"]] == ["t1"]
    assert project.counts["exact"] == 4  # today's answer counts, not the recorded one


def test_a_wider_margin_is_reported_until_the_snapshots_are_in_float32(project):
    project.script({1: B}, ties=["text 1"])
    assert "wider margin of bfloat16" in project.pytest("--ticket-dtype=float32").output
    project.pytest("--ticket-dtype=float32", "--snapshot-update")
    assert (recorded(project)["t1"], "bfloat16" in project.baseline.read_text()) == (B, False)
    project.script(ties=["text 1"])
    output = project.pytest("--ticket-dtype=float32").output
    assert ("Numerical ties: t1." in output, "wider margin" in output) == (True, False)


@pytest.mark.parametrize("changed", ["weights", "dev"])
def test_other_weights_or_dev_labels_outdate_every_snapshot_and_get_no_ties(project, changed):
    project.script(details={changed: "old"})
    project.pytest("--snapshot-update")
    project.script({1: B}, ties=["text 1"], details={changed: "new"})
    result = project.pytest()
    assert "5 tests: the baseline is out of date" in result.output
    assert not result.events("tie")


def test_too_many_ties_fail_the_run_and_an_update_records_them(project):
    project.script({1: B, 2: B}, ties=["text 1", "text 2"])
    result = project.pytest()
    assert result.status == 1
    assert "2 numerical ties, and rounding explains only 1" in result.output
    assert project.pytest("--snapshot-update").status == 0
    assert list(recorded(project).values()).count(B) == 2


def test_our_files_and_the_projects_own_snapshots_survive_each_other(project):
    project.write("tests/test_own.py", "def test_own(snapshot): assert snapshot == 1\n")
    assert project.pytest("--snapshot-update").status == 0
    files = {path: path.read_bytes() for path in project.baseline.parent.iterdir()}
    assert {path.name for path in files} == {project.baseline.name, "test_own.ambr"}
    assert project.pytest().status == 0
    assert project.pytest("--snapshot-update", "tests/test_own.py").status == 0
    assert {path: path.read_bytes() for path in project.baseline.parent.iterdir()} == files


def test_outdated_snapshots_are_no_answers(project):
    project.tickets[0]["text"] = "reworded"
    project.save_tickets()
    assert "1 failed, 4 passed" in project.pytest("--ticket-from-snapshots").output
    assert (project.counts["errors"], project.counts["exact"]) == (1, 2)


def test_syrupy_counts_the_snapshots(project):
    project.script({1: B})
    assert "1 snapshot failed. 4 snapshots passed." in project.pytest().output
    assert "4 snapshots passed. 1 snapshot updated." in project.pytest("--snapshot-update").output
    project.baseline.unlink()
    assert "snapshots passed" not in project.pytest().output
    assert "5 snapshots generated." in project.pytest("--snapshot-update").output


def test_a_plain_assertion_shows_ticket_label_and_answer(project, pytestconfig):
    source = (pytestconfig.rootpath / "tests/gpu/test_experiment.py").read_text()
    marker = 'ticket_suite("../triage", modes=["constrained"])'
    project.write("tests/test_triage.py", source.replace("mark.gpu", f"mark.{marker}"))
    project.script({1: B})
    result = project.pytest("--assert=rewrite")
    assert "1 failed, 4 passed" in result.output
    for line in ("ticket:   text 1", f"expected: {B}", f"baseline: {A}", f"answered: {B}"):
        assert line in result.output


def test_recording_only_new_snapshots(project):
    project.tickets[0]["id"] = "new"
    project.save_tickets()
    project.script({1: B})
    assert "1 failed, 4 passed" in project.pytest("--snapshot-update-new-only").output
    assert (recorded(project)["new"], recorded(project)["t1"]) == (A, A)


def test_snapshots_of_a_model_that_did_not_run_are_reported_and_kept(project):
    output = project.pytest("--ticket-model=other", "--snapshot-update").output
    assert f"a model that did not run: {project.baseline.name}" in output
    assert project.baseline.exists()
