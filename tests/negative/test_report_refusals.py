import json
import re

import pytest
from helpers.runs import RIGHT, make_run, row, write_lines, write_suite

from ticketproof.cli.reports import compare
from ticketproof.errors import TicketproofError
from ticketproof.reporting.folder import read_report, write_reports
from ticketproof.reporting.report import Report
from ticketproof.reporting.score import score_file
from ticketproof.suite import load_suite


def refused(message):
    return pytest.raises(TicketproofError, match=re.escape(message))


def written(folder, mode="free"):
    write_reports(Report([make_run([RIGHT] * 2, mode)], True), folder)
    return folder


@pytest.mark.parametrize(
    ("gates", "cause"),
    [
        ("gates = 3", "gates must be a table"),
        ("gates.exact = 0.5", "gates: unknown key 'exact'; write min.METRIC"),
        ("gates.constraned.min.exact = 0.5", "gates: unknown key 'constraned'"),
        ("gates.free.min = 0.5", "gates.free.min must name a metric"),
        ("gates.min.exatc = 0.5", "gates.min: unknown metric 'exatc'; did you mean exact?"),
        ("gates.min.fields.colour = 0.5", "gates.min: unknown metric 'fields.colour'"),
        ("gates.min.exact = 80", "gates.min.exact must be a share from 0 to 1"),
        ("gates.min.exact = nan", "gates.min.exact must be a share"),
        ("gates.min.exact = true", "gates.min.exact must be a share"),
        ('gates.max.latency_p95 = "1 s"', "gates.max.latency_p95 must be a number of seconds"),
        ('gates.not_worse = "yes"', "gates.not_worse must be true, false or a list"),
        ('gates.not_worse = ["errors"]', "gates.not_worse: unknown metric 'errors'"),
    ],
)
def test_a_bad_gate_is_refused_when_the_suite_loads(tmp_path, gates, cause):
    with refused(f"suite.toml: {cause}"):
        load_suite(write_suite(tmp_path, options=gates))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (row(0), '"t0" in mode "free" is also on line 1'),
        (row(9), 'desk has no test ticket with the id "t9"'),
        ({"id": "t1", "raw": RIGHT, "finish_reason": "stop"}, '"mode" is missing'),
        ({"id": "t1", "mode": "free", "raw": RIGHT}, '"finish_reason" is missing'),
        ({"id": "t1", "mode": "free", "finish_reason": "stop"}, '"raw" is missing'),
        (row(1, ["billing"]), 'raw: ["billing"] is not of type'),
        (row(1, finish_reason="done"), '"finish_reason" is "done"; it must be one of'),
        (row(1, mode=[]), '"mode" must be'),
        (row(1, seconds=-1), "seconds: -1 is less than the minimum of 0"),
        (row(1, confidence=80), "confidence: 80 is greater than the maximum of 1"),
    ],
)
def test_a_bad_answer_row(tmp_path, bad, cause):
    with refused(f"made.jsonl:2: {cause}"):
        path = write_lines(tmp_path / "made.jsonl", [row(0), bad])
        score_file(load_suite(write_suite(tmp_path)), path)


@pytest.mark.parametrize("rows", [[], [row(0, suite="another")]])
def test_a_file_with_no_answers_for_the_suite(tmp_path, rows):
    with refused("made.jsonl: holds no answers"):
        score_file(load_suite(write_suite(tmp_path)), write_lines(tmp_path / "made.jsonl", rows))


def test_a_mode_for_every_row(tmp_path):
    path = write_lines(tmp_path / "made.jsonl", [row(0, mode=n) for n in range(1001)])
    with refused("made.jsonl:1001: too many modes"):
        score_file(load_suite(write_suite(tmp_path)), path)


@pytest.mark.parametrize("name", ["answers.jsonl", "summary.json", "previous/summary.md"])
def test_someone_elses_file_is_never_rotated_away(tmp_path, name):
    (tmp_path / "previous").mkdir()
    (tmp_path / name).write_text("{}")
    with refused("is not part of a report"):
        written(tmp_path)
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "has format 2, from a newer ticketproof"),
        ({"runs": [{}]}, 'summary.json: not as ticketproof writes it: runs.0: "suite" is'),
        ({"runs": []}, "answers.jsonl:1: not as ticketproof writes it"),
    ],
)
def test_a_summary_that_is_newer_or_damaged(tmp_path, changes, cause):
    path = written(tmp_path) / "summary.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))
    with refused(cause):
        read_report(tmp_path)


def test_answers_that_lost_a_row(tmp_path):
    path = written(tmp_path) / "answers.jsonl"
    path.write_bytes(path.read_bytes().splitlines()[0])
    with refused("summary.json has total 2, but answers.jsonl gives 1"):
        read_report(tmp_path)


def test_folders_that_cannot_be_compared(tmp_path):
    with refused("is not a report folder"):
        compare(tmp_path, tmp_path)
    with refused("have no suite and mode in common. Only in the first folder: desk free."):
        compare(written(tmp_path / "a"), written(tmp_path / "b", "fitted"))
