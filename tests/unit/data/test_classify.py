"""`classify`: its output, and its way back from an interruption."""

import csv
import io
import json
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers.exports import EXAMPLE, as_csv, desk_fixture, read_csv, read_jsonl  # noqa: F401
from helpers.scripted_server import completion, hang_up, rig_fixture  # noqa: F401

from ticketproof.modes.simple import Majority

ADDED = ["Category", "Priority", "confidence", "needs_review", "error"]


@pytest.fixture
def classify(desk):
    desk.example()
    only = {"id": 1, "text": "a", "expected": {"Category": "Billing", "Priority": "Normal"}}
    Path("suite/dev.jsonl").write_text(json.dumps(only))

    def run(content, output="out.csv", *options, name="new.csv", status=0):
        Path(name).write_bytes(content.encode())
        arguments = ["suite", name, "-o", output, "--mode", "majority", *options]
        return desk("classify", *arguments, status=status)

    return run


def many(count):
    return as_csv([["Subject", "Description"], *([i, "two\nlines é"] for i in range(count))])


def test_order_and_columns_are_kept_and_the_fields_added(classify):
    rows = [["Tag", "description", "Tag", "Subject"], ["007", " a ", "", "x"], ["b", "", "c", ""]]
    classify(as_csv(rows))
    header, first, second = read_csv("out.csv")
    assert header == rows[0] + ADDED
    assert first == rows[1] + ["Billing", "Normal", "", "true", ""]
    assert second == rows[2] + ["", "", "", "true", "no text"]


def test_no_input_cell_is_replaced(classify):
    header = ["Subject", "Description", "category", "predicted_Category", "error", "error"]
    output = classify(as_csv([header, "abcdef"]), "out.jsonl")
    [row] = read_jsonl("out.jsonl")
    assert list(row.values())[:6] == list("abcdef")
    assert (row["predicted_predicted_Category"], row["predicted_error"]) == ("Billing", None)
    assert "predicted_error" in output


def test_json_keeps_its_types_and_missing_keys(classify):
    records = [{"text": "a\u2028\ud800", "n": 1, "tags": [None]}, {"text": "b", "extra": None}]
    content = "\n".join(map(json.dumps, records))
    classify(content, "out.jsonl", "--text", "text", name="new.jsonl")
    kept = [{k: v for k, v in row.items() if k not in ADDED} for row in read_jsonl("out.jsonl")]
    assert kept == records


def test_cells_stay_text_in_a_spreadsheet(classify):
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1", "＝1"]
    classify(as_csv([["Subject", "Description", "=cmd"], *([c, "x;=1", "-4.5"] for c in cells)]))
    header, *rows = read_csv("out.csv")
    assert header[2] == "'=cmd"
    assert [row[:3] for row in rows] == [[f"'{cell}", "x;=1", "-4.5"] for cell in cells]
    assert '"x;=1"' in Path("out.csv").read_text("utf-8")


def test_numbers_pass_through_as_they_were(classify):
    cells = ["+44 20 7946 0958", "-1,234.50", "-", "+1 (555) 010-0199", "-5%", "01234"]
    classify(as_csv([["Subject", "Description"], *(["x", cell] for cell in cells)]))
    assert [row[1] for row in read_csv("out.csv")[1:]] == cells


def test_a_spreadsheets_file_comes_back_in_its_own_style(classify):
    classify("\ufeffSubject;Description\né;b\n")
    assert Path("out.csv").read_text("utf-8").startswith('\ufeff"Subject";"Description";')


def test_standard_input(desk, monkeypatch):
    desk.example()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(many(3).encode("utf-16"))))
    desk("classify", "suite", "-", "-o", "out.jsonl", "--mode", "majority")
    assert [row["Subject"] for row in read_jsonl("out.jsonl")] == ["0", "1", "2"]


def test_an_earlier_output_is_set_aside(classify):
    Path("out.csv").write_text("reviewed by hand")
    classify(many(1))
    classify(many(1))
    assert Path("out.csv.previous").read_text() == "reviewed by hand"
    Path("out.csv").write_text("and again")
    classify(many(1))
    assert [path.read_text() for path in sorted(Path().glob("*.previous*"))] == [
        "reviewed by hand",
        "and again",
    ]


def test_nothing_but_errors_is_a_failure(classify):
    assert "new.csv:2: no text" in classify("Subject,Description,Id\n,,1\n", status=1)


@pytest.fixture
def interrupted(classify, monkeypatch):
    """A run of 700 rows that stopped in its third batch, with half a row on the disk."""
    asked, answer = [], Majority.answer

    def counting(mode, texts):
        asked.append(len(texts))
        if len(asked) == 3:
            raise KeyboardInterrupt
        return answer(mode, texts)

    monkeypatch.setattr(Majority, "answer", counting)
    classify(many(700), status=130)
    assert not Path("out.csv").exists()
    with Path("out.csv.partial").open("a") as file:
        file.write('"512","two\n')
    return asked


def test_the_same_command_resumes(classify, interrupted):
    assert "Resuming, with 512 of 700 rows done" in classify(many(700))
    assert interrupted[3:] == [188]
    classify(many(700), "whole.csv")
    assert Path("out.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert [path.name for path in Path().glob("out.*")] == ["out.csv"]


@pytest.mark.parametrize("change", ["input", "labels"])
def test_after_a_change_it_starts_again(classify, interrupted, change):
    if change == "labels":
        dev = Path("suite/dev.jsonl")
        dev.write_bytes(dev.read_bytes().replace(b'"Billing"', b'"Delivery"'))
    assert "Starting again" in classify(many(700).replace("é", "è" if change == "input" else "é"))
    assert [row[0] for row in read_csv("out.csv")[1:]] == [str(i) for i in range(700)]


def test_a_damaged_journal_is_named(classify, interrupted):
    Path("out.csv.progress").write_text("damaged " * 100)
    assert "out.csv.progress: file is not a database; delete it" in classify(many(700), status=2)


def test_a_lost_server_is_a_failure_and_a_repeat_asks_for_the_errors_alone(classify, rig):
    server, answer = rig.server(), completion('{"Category":"Billing","Priority":"Normal"}')
    options = ["--mode=constrained", f"--server={server.url}", "--concurrency=1", "--retries=0"]
    Path("out.csv").write_text("reviewed by hand")
    server.play(*[answer] * 4, hang_up)  # the first two requests only warm it up
    assert "58 with an error" in classify(many(60), "out.csv", *options, status=1)
    assert Path("out.csv").read_text() == "reviewed by hand"
    server.received.clear()
    server.play(answer)
    classify(many(60), "out.csv", *options, "--concurrency=2")
    assert len(server.chats) == 2 + 58
    assert [(row[0], row[-1]) for row in read_csv("out.csv")[1:]] == [
        (str(n), "") for n in range(60)
    ]
    assert sorted(path.name for path in Path().glob("out.*")) == ["out.csv", "out.csv.previous"]
    assert Path("out.csv.previous").read_text() == "reviewed by hand"


@pytest.mark.slow
def test_a_killed_process_loses_and_doubles_no_row(classify):
    Path("new.csv").write_bytes(many(60_000).encode())
    command = ["classify", "suite", "new.csv", "-o", "out.csv", "--mode", "majority"]
    with subprocess.Popen([sys.executable, "-m", "ticketproof", *command]) as process:
        partial = Path("out.csv.partial")
        while process.poll() is None and not (partial.exists() and partial.stat().st_size > 10**5):
            time.sleep(0.01)
        process.kill()
    assert "Resuming" in classify(many(60_000))
    assert [row[0] for row in read_csv("out.csv")[1:]] == [str(i) for i in range(60_000)]


@pytest.mark.slow
def test_the_test_rows_get_the_answers_that_run_measured(desk):
    desk.example()
    run = [sys.executable, "-m", "ticketproof", "run", "suite", "--mode", "tfidf"]
    subprocess.run(run, check=True, capture_output=True)
    desk("classify", "suite", EXAMPLE / "export.csv", "-o", "out.csv", "--mode", "tfidf")
    with Path("out.csv").open(encoding="utf-8", newline="") as file:
        rows = {row["Id"]: row for row in csv.DictReader(file)}
    measured = {row["id"]: json.loads(row["raw"]) for row in read_jsonl("reports/answers.jsonl")}
    assert len(measured) == 9
    assert measured == {i: {f: rows[i][f"predicted_{f}"] for f in ADDED[:2]} for i in measured}
