"""Tests, totals and options, as a project that installs the plugin meets them."""

import json
import xml.etree.ElementTree as ElementTree

import pytest
from helpers.project import TEST_FILE, B, Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project")


def test_each_ticket_in_each_mode_is_a_test_and_a_wrong_label_passes(project):
    result = project.pytest("-v", "--ticket-mode=free", "--ticket-mode=constrained")
    assert result.status == 0
    assert "test_ticket[triage-free-t0] PASSED" in result.output
    assert "10 passed" in result.output
    assert "scripted on abacus, bfloat16" in result.output
    assert "--ticket-mode=constrained --snapshot-update" in result.output
    runs = [(run["mode"], run["total"], run["counts"]["exact"]) for run in project.summary["runs"]]
    assert runs == [("free", 5, 3), ("constrained", 5, 3)]
    assert project.summary["complete"]
    assert not project.baseline.parent.exists()
    assert len(result.events("close")) == 1


def test_the_command_line_stays_out_of_the_reports(project):
    assert "hunter2 --snapshot-update" in project.pytest("-o", "junit_suite_name=hunter2").output
    for path in (project.folder / "reports").iterdir():
        assert "hunter2" not in path.read_text("utf-8")
    assert "--snapshot-update" in project.summary["notes"][0]


def test_batches_follow_the_limit_but_not_the_selection(project):
    assert project.pytest("-k", "t3 or t4").batches == [["text 2", "text 3"], ["text 4"]]
    assert [row["id"] for row in project.rows] == ["t3", "t4"]
    assert project.pytest("--ticket-limit=3").batches == [["text 0", "text 1"], ["text 2"]]


def test_failed_tests_stay_in_the_totals(project):
    project.script({0: "RAISE", 2: "CUT", 3: '{"topic":"\x1b[2J"}', 4: "ERROR"})
    result = project.pytest("--junitxml=junit.xml")
    assert result.status == 1
    for cause in ("the abacus broke", "token limit of 128", "not fit the contract", "timed out"):
        assert cause in result.output
    assert "\x1b[2J" not in result.output
    assert project.counts.items() >= {"total": 5, "errors": 3, "truncated": 1, "exact": 0}.items()
    assert project.summary["complete"]
    junit = ElementTree.parse(project.folder / "junit.xml")
    assert len(junit.findall(".//failure")) == 5
    assert not junit.findall(".//property")


def test_a_free_answer_need_not_conform(project):
    project.script({0: "CUT", 1: "Sure!"})
    assert project.pytest("--ticket-mode=free").status == 0
    assert project.counts["schema_valid"] == 4


@pytest.mark.parametrize(("word", "option", "status"), [("ERROR", "-x", 1), ("INTERRUPT", "-q", 2)])
def test_an_interrupted_run_counts_the_unanswered_as_errors(project, word, option, status):
    project.script({2: word})
    result = project.pytest(option)
    assert result.status == status
    assert (project.counts["total"], project.counts["errors"]) == (5, 3)
    assert not project.summary["complete"]
    assert result.events("close")


@pytest.mark.parametrize("option", ["--collect-only", "--setup-plan", "-knothing"])
def test_a_run_that_answers_nothing_touches_neither_model_nor_reports(project, option):
    assert project.pytest(option, "--snapshot-update").calls == []
    assert not (project.folder / "reports").exists()


def test_a_skipped_test_needs_no_model(project):
    source = (project.folder / "tests/test_triage.py").read_text()
    project.write("tests/test_triage.py", source + "pytestmark = pytest.mark.skipif('True')\n")
    result = project.pytest()
    assert (result.status, result.calls) == (0, [])


def test_two_tests_of_a_ticket_share_its_answer_and_count_once(project):
    project.write(
        "tests/test_own.py",
        "import pytest\n"
        "@pytest.mark.ticket_suite('../triage', modes='constrained')\n"
        "def test_is_right(ticket_case):\n"
        "    assert ticket_case.verdict.exact\n",
    )
    project.script({1: B})
    result = project.pytest()
    assert "1 failed, 9 passed" in result.output
    assert (len(result.batches), project.counts["total"]) == (3, 5)


def test_the_ini_file_gives_defaults_and_the_command_line_wins(project):
    project.write("tests/test_triage.py", "def test_it(ticket_case): ticket_case.check()\n")
    project.configure("ticket_suite = triage\nticket_mode = free\nticket_limit = 2")
    project.pytest()
    assert [(run["mode"], run["total"]) for run in project.summary["runs"]] == [("free", 2)]
    project.pytest("--ticket-suite=support", "--ticket-limit=1")
    assert [(run["suite"], run["total"]) for run in project.summary["runs"]] == [("support", 1)]


def test_a_path_outside_the_project_does_not_hide_its_ini_file(project, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    project.configure("ticket_limit = 2")
    result = project.pytest("-p", "no:benchmark", "--ticket-reports", elsewhere)
    assert result.status == 0
    assert json.loads((elsewhere / "summary.json").read_text())["runs"][0]["total"] == 2


def test_a_failed_gate_fails_the_session_and_a_selection_cannot_dodge_it(project):
    project.write("triage/suite.toml", "[gates.constrained]\nmin.exact = 0.7\n")
    result = project.pytest()
    assert (result.status, "FAILED gate triage constrained" in result.output) == (1, True)
    assert project.pytest("-k", "t0").status == 1
    assert project.pytest("--ticket-mode=free,constrained", "-k", "free").status == 1
    project.script({1: B})
    assert project.pytest("--ticket-no-cache").status == 0


def test_a_project_without_suites_is_left_alone(project):
    project.write(
        "tests/test_triage.py",
        "import pytest\n"
        "@pytest.fixture\n"
        "def ticket_case(): return 7\n"
        "def test_own(ticket_case, pytestconfig):\n"
        "    assert ticket_case == 7\n"
        "    assert not [m for m in pytestconfig.getini('markers') if m.startswith('gpu')]\n",
    )
    result = project.pytest("-q")
    assert (result.status, result.calls) == (0, [])
    assert "ticketproof" not in result.output
    assert not (project.folder / "reports").exists()


def test_a_ticket_is_answered_after_its_tests_fixtures(project):
    project.write(
        "tests/conftest.py",
        "import pathlib, pytest\n"
        "@pytest.fixture(autouse=True)\n"
        "def server():\n"
        "    pathlib.Path('script.json').write_text('{}')\n",
    )
    project.script(refuse="identity")
    assert project.pytest().status == 0


def test_a_failed_or_skipped_setup_is_an_error_in_the_totals_but_a_mark_is_not(project):
    project.write(
        "tests/conftest.py",
        "import pytest\n"
        "def pytest_collection_modifyitems(items):\n"
        "    items[4].add_marker(pytest.mark.skip)\n"
        "@pytest.fixture(autouse=True)\n"
        "def picky(ticket_case):\n"
        "    assert ticket_case.ticket.id != 't0'\n"
        "    if ticket_case.ticket.id == 't1':\n"
        "        pytest.skip()\n",
    )
    project.pytest()
    errors = [row["error"] for row in project.rows]
    assert errors == ["its test's setup failed", "its test's setup skipped", None, None]


def test_a_backends_traceback_is_shown(project):
    project.script({0: "RAISE"})
    assert 'raise RuntimeError("the abacus broke")' in project.pytest("-kt0").output
    assert "Traceback" not in (project.folder / "reports/answers.jsonl").read_text()


def test_a_run_that_ends_before_its_first_ticket_still_counts_them(project):
    project.write("tests/test_a.py", "def test_a(): assert 0")
    assert project.pytest("-x").status == 1
    assert (project.summary["complete"], project.counts["errors"]) == (False, 5)


def test_a_project_may_have_its_own_fixture_named_snapshot(project):
    project.write("tests/test_triage.py", TEST_FILE + "@pytest.fixture\ndef snapshot(): return 1")
    assert project.pytest("--snapshot-update").status == 0
    assert "5 snapshots passed" in project.pytest().output


@pytest.mark.parametrize("option", ["--ticket-limit=2", "--ticket-model=corrupt"])
def test_the_projects_own_snapshots_of_tests_that_we_kept_from_running_stay(project, option):
    own = "def test_ticket(ticket_case, snapshot):\n    assert snapshot == 1"
    project.write("tests/test_triage.py", TEST_FILE.replace("def test_ticket(ticket_case):", own))
    project.write("tests/test_z.py", "def test_z(snapshot): assert snapshot == 3")
    project.pytest("--snapshot-update")
    files = {path: path.read_bytes() for path in project.folder.rglob("*.ambr")}
    project.script(refuse="corrupt" in option and "prepare")
    assert "delete" not in project.pytest("--snapshot-update", option).output
    assert len(files) == 2 and all(path.read_bytes() == files[path] for path in files)


def test_a_later_tests_fixture_may_start_its_model(project):
    project.script(refuse="identity")
    project.write("triage/dev.jsonl", '{"id": 1, "text": "x", "expected": {"topic": "a"}}')
    project.write("tests/test_a.py", TEST_FILE.replace("constrained", "majority"))
    start = "@pytest.fixture(autouse=True)\ndef start(): open('script.json', 'w').write('{}')"
    project.write("tests/test_triage.py", TEST_FILE + start)
    assert "10 passed" in project.pytest().output
