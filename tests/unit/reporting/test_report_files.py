import html
import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from helpers.runs import HOSTILE, LABEL, RIGHT, WRONG, make_run, moved_run, write_suite
from markdown_it import MarkdownIt

from ticketproof.answer import Answer, Confidence
from ticketproof.reporting.folder import check_report, read_report, write_reports
from ticketproof.reporting.markdown import render_markdown
from ticketproof.reporting.report import Report
from ticketproof.reporting.terminal import render_terminal
from ticketproof.suite import Ticket, load_suite

FILES = {"summary.json", "answers.jsonl", "summary.md", "report.html"}


def write(folder, *runs):
    write_reports(Report(runs, complete=True), folder)
    return json.loads((folder / "summary.json").read_bytes())


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


def hostile_run(text):
    tickets = [Ticket(text[:200], text, LABEL, {"family": text}), Ticket("b", "", LABEL)]
    baseline = make_run([RIGHT] * 2, tickets=tickets)
    facts = {"model": text[:200], "notes": [text[:200]], "baseline": baseline}
    return make_run([text, Answer.failed(text)], text[:200], tickets=tickets, **facts)


def test_the_documented_summary(tmp_path):
    answers = [Answer(raw, "eos", seconds=0.1, answer_tokens=5) for raw in (RIGHT, WRONG, "no")]
    answers.append(Answer(RIGHT, "length", seconds=0.1, retries=2))
    summary = write(tmp_path, make_run(answers, suite_size=9, provenance={"device": "cpu"}))
    [run] = summary["runs"]
    assert (summary["format"], summary["complete"]) == (1, True)
    assert (run["suite"], run["model"], run["mode"]) == ("desk", "tiny", "constrained")
    assert (run["total"], run["suite_size"], run["seconds"]) == (4, 9, pytest.approx(0.4))
    valid = {"json_valid": 3, "schema_valid": 3, "eos": 3}
    assert run["counts"] == valid | {"truncated": 1, "errors": 0, "exact": 1}
    assert run["fields"]["category"] == {"gated": 2, "ungated": 3}
    assert (run["tokens"], run["retries"]) == ({"prompt": None, "answer": 15}, 2)
    assert run["provenance"] == {"device": "cpu"}
    for name in ("summary.md", "report.html"):
        assert b"4 of 9 test tickets" in (tmp_path / name).read_bytes()


def test_a_folder_reads_back_as_it_was_written(tmp_path):
    confidence = Confidence(0.9, {"product": 0.95}, True, False)
    full = Answer(RIGHT, "eos", None, 0.5, 100, 12, None, confidence, ("defused",), 1)
    run = make_run([full, Answer("{", "length", cached=True), Answer.failed("down", 30.0)])
    write(tmp_path, run)
    assert read_report(tmp_path).runs[0].rows == run.rows
    assert check_report(tmp_path) == []


def test_the_last_run_moves_to_previous(tmp_path):
    for answer in ("first", "second"):
        write(tmp_path, make_run([answer]))
    second = contents(tmp_path)
    write(tmp_path, make_run(["third"]))
    assert contents(tmp_path / "previous") == second
    assert contents(tmp_path).keys() == FILES


def test_a_failure_while_writing_moves_and_leaves_nothing(tmp_path):
    write(tmp_path, make_run([RIGHT]))
    before = contents(tmp_path)
    with pytest.raises(TypeError):
        write(tmp_path, make_run([WRONG], provenance={"not JSON": object()}))
    assert contents(tmp_path) == before and not (tmp_path / "previous").exists()


def test_a_run_of_no_tickets_writes_nothing(tmp_path):
    write_reports(Report([make_run([])], complete=True), tmp_path / "reports")
    assert not (tmp_path / "reports").exists()


def test_the_job_summary_is_appended_to(tmp_path, monkeypatch):
    job = tmp_path / "job.md"
    job.write_bytes(b"earlier step")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(job))
    write(tmp_path, moved_run(7, 4))
    markdown = (tmp_path / "summary.md").read_text("utf-8")
    assert job.read_text("utf-8") == f"earlier step\n{markdown}"
    assert "7 fixed, 4 broken: within noise (p = 0.55)" in markdown


def test_markdown_fits_a_comment_however_many_suites():
    runs = [replace(moved_run(0, 5), suite=f"suite{n}") for n in range(80)]
    markdown = render_markdown(Report(runs, True))
    assert len(markdown) < 65_536 and markdown.endswith("The rest is in report.html.\n")


def test_the_terminal_table_fits_its_width_and_says_what_is_missing():
    modes = ["free", "constrained", "scored", "fitted", "majority", "tfidf"]
    report = Report([make_run([RIGHT, WRONG], mode, suite_size=5) for mode in modes], False)
    text = render_terminal(report, 80, False)
    assert max(map(len, text.split("\n"))) <= 80 and "\x1b" not in text
    assert text.count("50.0% (9–91)") == 2 * len(modes)  # exact, and the field `product`
    assert "2 of 5 test tickets" in text and "interrupted" in text
    assert "\x1b[1m" in render_terminal(report, 80, True)


def test_hostile_text_survives_the_files(tmp_path):
    runs = [hostile_run(text) for text in HOSTILE]
    write(tmp_path, *runs)
    assert [run.rows for run in read_report(tmp_path).runs] == [run.rows for run in runs]
    assert b"<img" not in (tmp_path / "report.html").read_bytes()


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_hostile_text_stays_text_in_the_terminal_and_markdown(text):
    def tags(report):
        page = MarkdownIt("commonmark").enable("table").render(render_markdown(report))
        return re.findall(r"<(?!/?code>)[^>]*>", page), html.unescape(page)

    report = Report([hostile_run(text)], True)
    shown = render_terminal(report, 80, False)
    assert shown.replace("\n", "").isprintable()
    found, page = tags(report)
    assert found == tags(Report([hostile_run("harmless")], True))[0]
    if text.isprintable():
        assert text[:5] in shown and page.count(text[:5]) >= 6


def test_check_finds_files_that_disagree(tmp_path):
    write(tmp_path, make_run([RIGHT] * 2))
    write(tmp_path, make_run([WRONG] * 2))
    (tmp_path / "previous" / "answers.jsonl").replace(tmp_path / "answers.jsonl")
    (tmp_path / "report.html").unlink()
    miscount, swapped, missing = check_report(tmp_path)
    assert '"exact":0' in miscount and '"exact":2' in miscount
    assert "answers.jsonl: was edited, or is from another run" in swapped
    assert "report.html: is missing" in missing


def test_check_finds_a_suite_that_has_changed(tmp_path):
    write(tmp_path / "reports", make_run([RIGHT] * 4))
    assert check_report(tmp_path / "reports", [load_suite(write_suite(tmp_path))]) == []
    size, tickets = check_report(tmp_path / "reports", [load_suite(write_suite(tmp_path, 3))])
    assert "had 4 tickets and now has 3" in size and "such as t3" in tickets


def test_two_runs_that_end_together_both_survive(tmp_path):
    runs = [make_run([RIGHT] * 300, suite=name) for name in "ab"]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda run: write_reports(Report([run], True), tmp_path), runs))
    assert {read_report(path.parent).runs[0].suite for path in tmp_path.rglob("*.json")} == {*"ab"}


def test_a_name_that_is_a_url_is_no_link_and_a_ticket_no_workflow_command():
    run = make_run([WRONG], model="https://example.com/x", notes=["##[error]no", "::error::no"])
    report = Report([run], True)
    assert "`https://example.com/x`" in render_markdown(report)
    assert not re.search(r"##\[|::error", render_terminal(report, 80, False))
