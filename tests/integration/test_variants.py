"""Models, prompts and examples compared in one run."""

import re
from itertools import groupby

import pytest
from helpers.project import Project
from statsmodels.stats.multitest import multipletests

from ticketproof.reporting import read_report

TWO_BY_TWO = ["--ticket-model=big", "--ticket-model=small"]
TWO_BY_TWO += ["--ticket-prompt=long.txt", "--ticket-prompt=short.txt"]
RANKED = ["big long", "small long", "big short", "small short"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A variant gets as many of the odd tickets right as its model and prompt have points."""
    from helpers.scripted import ScriptedBackend

    def answer(backend, requests):
        points = {"big": 7, "small": 4}[backend.model] + int(requests[0].system)
        right = {f"text {n}": '{"topic":"b"}' for n in range(1, 2 * points, 2)}
        backend.script["answers"] = right
        return plain(backend, requests)

    plain = ScriptedBackend.answer
    monkeypatch.setattr(ScriptedBackend, "answer", answer)
    project = Project(tmp_path, tickets=40)
    project.write("long.txt", "10")
    project.write("short.txt", "0")
    project.write("triage/dev.jsonl", '{"id": 1, "text": "x", "expected": {"topic": "a"}}')
    return project


def test_one_table_with_the_best_first(project):
    result = project.pytest(*TWO_BY_TWO, "--ticket-mode=constrained,majority", "-v")
    assert "test_ticket[triage-constrained-small-short-t0] PASSED" in result.output
    ranking = project.summary["ranking"]["triage"]
    assert [rank["variant"] for rank in ranking] == [*RANKED, ""]
    assert [rank["only_in_best"] for rank in ranking] == [None, 3, 10, 13, 17]
    corrected = multipletests([rank["p_value"] for rank in ranking[1:]], method="holm")[1]
    assert [rank["p_holm"] for rank in ranking[1:]] == pytest.approx(corrected)
    files = [
        (project.folder / "reports" / name).read_text() for name in ("summary.md", "report.html")
    ]
    for text in (result.output, *files):
        table = re.sub("</?a[^>]*>", "", text.partition("against the best")[2])
        assert sorted(RANKED, key=table.index) == RANKED and "within noise (+0 -3" in table
    rows = {(row["model"], row["prompt"]) for row in project.rows}
    assert rows == {("none", None), *(tuple(name.split()) for name in RANKED)}
    assert len(read_report(project.folder / "reports").runs) == 5


def test_one_model_is_in_memory_at_a_time(project):
    events = [call["event"] for call in project.pytest(*TWO_BY_TWO).calls]
    steps = [event for event in events if event in ("prepare", "close")]
    assert [step for step, _ in groupby(steps)] == ["prepare", "close"] * 2


def test_each_variant_has_its_snapshots_and_one_of_each_keeps_its_names(project):
    project.pytest(*TWO_BY_TWO, "--snapshot-update")
    names = {path.name.split(".")[3] for path in project.baseline.parent.iterdir()}
    assert names == {name.replace(" ", "+") for name in RANKED}
    for options in ([], ["--ticket-from-snapshots"]):
        result = project.pytest(*TWO_BY_TWO, "--ticket-require-baseline", *options)
        assert "160 passed" in result.output and "did not run" not in result.output
    result = project.pytest(
        "--ticket-model=big", "--ticket-prompt=long.txt", "--snapshot-update", "-v"
    )
    assert "[triage-constrained-t0]" in result.output
    assert "triage.test.constrained.big.ticket-ambr: 40 recorded" in result.output


def test_examples_are_a_variant_and_outdate_the_snapshots(project):
    one = ["--ticket-model=big", "--ticket-prompt=long.txt"]
    project.pytest(*one, "--snapshot-update")
    assert "the prompt has changed" in project.pytest(*one, "--ticket-examples=1").output
    project.pytest(*one, "--ticket-examples=0", "--ticket-examples=nearest:2")
    runs = [(run["variant"], run["examples"]) for run in project.summary["runs"]]
    assert runs == [("no-examples", None), ("nearest-2", "nearest:2")]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (
            ["--ticket-prompt=long.txt", "--ticket-prompt=old/long.txt"],
            "two prompts are named long",
        ),
        (["--ticket-prompt=none.txt"], "none.txt: No such file"),
        (["--ticket-examples=some"], "must be N or nearest:N"),
    ],
)
def test_a_bad_variant_is_one_message(project, options, cause):
    result = project.pytest(*options)
    assert (result.status, result.output.count(cause)) == (2, 1)
