import json
import subprocess
import sys

import pytest
from helpers.runs import RIGHT, WRONG, row, write_lines, write_suite
from typer.testing import CliRunner

from ticketproof.cli import app
from ticketproof.errors import TicketproofError
from ticketproof.reporting.folder import read_report
from ticketproof.reporting.score import score_file
from ticketproof.suite import load_suite


@pytest.fixture
def score(tmp_path):
    def run(rows, reports="reports", options="", size=4):
        paths = write_suite(tmp_path, size, options), write_lines(tmp_path / "made.jsonl", rows)
        return command("score", *paths, "--reports", tmp_path / reports)

    return run


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_ticket_with_no_row_is_an_error(score, tmp_path):
    result = score([row(0), row(1, WRONG), row(2, finish_reason="length"), row(0, mode="mine")])
    assert result.exit_code == 0 and "free: 1 ticket with no row counted as" in result.stdout
    free, mine = json.loads((tmp_path / "reports" / "summary.json").read_bytes())["runs"]
    assert (free["total"], mine["total"], mine["counts"]["errors"]) == (4, 4, 3)
    assert [free["counts"][name] for name in ("exact", "truncated", "errors")] == [1, 1, 1]


@pytest.mark.parametrize(
    ("changes", "finish_reason"),
    [
        ({"finish_reason": "eos", "error": ""}, "eos"),
        ({"finish_reason": " STOP", "id": " t0 ", "mode": "Free"}, "eos"),
        ({"finish_reason": None}, "error"),
        ({"finish_reason": "error"}, "error"),
        ({"error": {"code": 429}}, "error"),
        ({"raw": None}, "error"),
    ],
)
def test_how_a_row_ended(tmp_path, changes, finish_reason):
    path = write_lines(tmp_path / "made.jsonl", [row(0) | changes])
    [run] = score_file(load_suite(write_suite(tmp_path, 1)), path).runs
    assert (run.mode, run.rows[0].answer.finish_reason) == ("free", finish_reason)
    assert run.rows[0].verdict.exact == (finish_reason == "eos")


def test_a_failed_gate_is_status_one(score):
    gates = "gates.min.exact = 0.5"
    assert score([row(0), row(1)], options=gates).exit_code == 0
    result = score([row(0)], options=gates)
    assert result.exit_code == 1 and "gate failed: desk free, min.exact = 0.5" in result.stdout


def test_a_file_that_shows_nothing_is_no_pass(score):
    gates, errors = "gates.free.min.exact = 0.5", [row(0, mode="mine", error="timeout")]
    result = score(errors, options=gates)
    assert result.exit_code == 1 and "every ticket is an error" in result.stdout
    assert score(errors).exit_code == 1
    result = score([row(n, mode="mine") for n in range(4)], options=gates)
    assert result.exit_code == 1 and "gates are for free, so none was checked" in result.stdout


def test_an_answer_to_another_text_is_refused(score):
    with pytest.raises(TicketproofError, match=':2: the "text" of "t1" is not the one that desk'):
        score([row(0), row(1, text="what it once said")])


def test_a_reports_own_answers_score_the_same(score, tmp_path):
    reports = tmp_path / "reports"
    result = score([row(0, seconds=0.25), row(1, "no"), row(0, suite="another")])
    assert "Skipped 1 row of other suites" in result.stdout
    command("score", tmp_path / "desk", reports / "answers.jsonl", "--reports", reports)
    assert read_report(reports).runs[0].rows == read_report(reports / "previous").runs[0].rows


def test_compare(score, tmp_path):
    score([row(n, WRONG if n < 7 else RIGHT) for n in range(12)], "a", size=12)
    after = [row(n, RIGHT if n < 7 else WRONG) for n in range(11)]
    score([*after, row(0, mode="new")], "b", size=11)
    result = command("compare", tmp_path / "a", tmp_path / "b")
    assert "desk free: 7 fixed, 4 broken: within noise (p = 0.55)" in result.stdout
    assert "broken: t7, t8, t9, t10" in result.stdout
    assert result.stderr == "Only in the second folder: desk new.\n"
    [entry] = json.loads(command("compare", tmp_path / "a", tmp_path / "b", "--json").stdout)
    wanted = {"suite": "desk", "mode": "free", "fixed": 7, "broken": 4, "left_out": 1}
    assert entry.items() >= wanted.items() and entry["p_value"] == pytest.approx(0.5488, abs=1e-4)


def test_score_imports_nothing_heavy(tmp_path):
    paths = write_suite(tmp_path), write_lines(tmp_path / "made.jsonl", [row(0)])
    words = [sys.executable, "-X", "importtime", "-m", "ticketproof", "score", *paths]
    log = subprocess.run(words, cwd=tmp_path, capture_output=True, check=True).stderr.decode()
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "jinja2" in imported and not imported & {"torch", "scipy", "numpy", "sklearn"}
