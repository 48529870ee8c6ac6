"""A run that cannot start says why once, exits with 2, and changes nothing."""

import shutil

import pytest
from helpers.project import Project

from ticketproof.errors import TicketproofError
from ticketproof.snapshots.file import read_snapshots


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def assert_refused(project, result, cause):
    assert result.status == 2
    assert result.output.count(cause) == 1
    assert "Traceback" not in result.output
    assert not (project.folder / "reports").exists()


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--ticket-suite=nowhere", "nowhere: is not a folder"),
        ("--ticket-mode=loose", "unknown mode 'loose'"),
        ("--ticket-split=train", "unknown split 'train'"),
        ("--ticket-split=dev", "dev.jsonl"),
        ("--ticket-limit=0", "at least 1"),
        ("--ticket-reports=pytest.ini/below", "not a folder"),
        ("--ticket-baseline-ref=main", "cannot find the merge base of main"),
        ("--ticket-from-snapshots", "no baseline of triage-constrained"),
        ("-oticket_limit=many", "ticket_limit in"),
        ("-pno:syrupy", "compared through syrupy"),
    ],
)
def test_a_bad_option(project, option, cause):
    result = project.pytest(option)
    assert_refused(project, result, cause)
    assert not result.batches


@pytest.mark.parametrize("step", ["identity", "prepare"])
def test_a_model_that_cannot_be_used(project, step):
    project.script(refuse=step)
    result = project.pytest()
    assert_refused(project, result, "the model is corrupt")
    assert result.events("close")


def test_two_suites_with_one_name(project):
    shutil.copytree(project.folder / "triage", project.folder / "old/triage")
    result = project.pytest("--ticket-suite=triage", "--ticket-suite=old/triage")
    assert_refused(project, result, "two suites are named triage")


def test_a_damaged_baseline_is_neither_trusted_nor_overwritten(project):
    project.pytest("--snapshot-update")
    shutil.rmtree(project.folder / "reports")
    good = project.baseline.read_text()
    conflict = "<<<<<<< ours\n  answered: 'x'\n=======\n  answered:"
    for text, cause in [
        (good.replace("format: 2", "format: 3"), "newer ticketproof"),
        (good.replace("  answered:", conflict, 1), "t0: answered is there twice"),
        (good.replace("'eos'", "'error'"), "holds no answer"),
        (good.replace("'text 1'", "'text 1"), "cannot read the entry t1"),
        ("", "is missing"),
    ]:
        project.baseline.write_text(text)
        with pytest.raises(TicketproofError, match=cause):
            read_snapshots(project.baseline)
    assert_refused(project, project.pytest("--snapshot-update"), project.baseline.name)
    assert project.baseline.read_text() == ""
