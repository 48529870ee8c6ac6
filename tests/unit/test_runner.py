"""A cached answer saves time, and never hides a change."""

import json
import stat
from dataclasses import replace

import pytest
from helpers.project import SCHEMA, B, Project
from helpers.scripted import ScriptedBackend

from ticketproof import Classifier, runner
from ticketproof.files import cache_folder, library_versions
from ticketproof.modes import open_mode
from ticketproof.runner import Runner
from ticketproof.settings import Settings
from ticketproof.suite import load_suite


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    monkeypatch.chdir(project.folder)
    return project


def answers(project, mode="constrained", **settings):
    suite, settings = load_suite("triage"), Settings(**settings)
    source = runner.Runner(open_mode(mode, suite, ScriptedBackend(settings), settings), True)
    texts, size = [ticket.text for ticket in suite.read("test")], source.batch_size
    return [a for n in range(0, len(texts), size) for a in source.answer(texts[n : n + size])]


def cached(project, **settings):
    return [answer.cached for answer in answers(project, **settings)]


def test_a_repeat_gives_the_same_answers_without_their_timings(project):
    first = answers(project)
    assert all(answer.seconds is not None for answer in first)
    assert answers(project) == [replace(a, seconds=None, cached=True) for a in first]
    assert stat.S_IMODE((cache_folder() / "answers").stat().st_mode) == 0o700


CHANGES = {
    "prompt": lambda project: project.write("triage/prompt.txt", "Be brief."),
    "schema": lambda p: p.write("triage/schema.json", json.dumps(SCHEMA | {"title": "T"})),
    "token limit": lambda project: project.write("triage/suite.toml", "token_limit = 99"),
    "weights": lambda project: project.script(details={"weights": "w2"}),
    "device": lambda project: project.script(details={"device": "cuda"}),
    "batch": lambda project: project.script(batch=3),
    "unknown weights": lambda project: project.script(repeatable=False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_misses_the_cache(project, change):
    answers(project)
    CHANGES[change](project)
    assert not any(cached(project))


@pytest.mark.parametrize(
    "other", [{"dtype": "float32"}, {"model": "other"}, {"mode": "free"}, {"cache": False}]
)
def test_another_choice_misses_the_cache(project, other):
    answers(project)
    assert not any(cached(project, **other))


def test_other_libraries_miss_the_cache(project, monkeypatch):
    answers(project)
    monkeypatch.setitem(library_versions(), "torch", "99")
    assert not any(cached(project))


def test_edited_decoding_code_misses_the_cache(project, monkeypatch):
    monkeypatch.setattr(runner, "PACKAGE", project.folder / "package")
    monkeypatch.setattr(runner, "code_digest", runner.code_digest.__wrapped__)
    project.write("package/decoding/mask.py", "FORBIDDEN = -float('inf')")
    answers(project)
    project.write("package/reporting/page.py", "COLOUR = 'red'")
    assert all(cached(project))
    project.write("package/decoding/mask.py", "FORBIDDEN = 0")
    assert not any(cached(project))


def test_an_edited_ticket_misses_with_its_batch(project):
    answers(project)
    project.tickets[2]["text"] = "reworded"
    project.save_tickets()
    assert cached(project) == [True, True, False, False, True]


@pytest.mark.parametrize(("servers", "neighbour"), [((), False), (("llama.cpp",), True)])
def test_only_errors_are_asked_again_and_locally_their_batches(project, servers, neighbour):
    project.script({2: "ERROR"})
    answers(project, servers=servers)
    project.script()
    assert cached(project, servers=servers) == [True, True, False, neighbour, True]


def test_a_damaged_or_unwritable_cache_only_costs_time(project, monkeypatch):
    answers(project)
    for path in (cache_folder() / "answers").glob("*/*"):
        path.write_text("[{")
    assert not any(cached(project))
    monkeypatch.setenv("TICKETPROOF_CACHE", str(project.folder / "pytest.ini"))
    assert not any(cached(project))


def test_an_interrupted_run_resumes(project):
    project.script({2: "INTERRUPT"})
    project.pytest()
    project.script()
    assert project.pytest().batches == [["text 2", "text 3"], ["text 4"]]
    assert len(project.pytest("--snapshot-update").batches) == 3


def test_a_cached_run_loads_no_model_even_for_a_tie(project):
    project.pytest("--snapshot-update")
    project.script({1: B}, ties=["text 1"])
    assert project.pytest("--ticket-dtype=float32").events("tie")
    again = project.pytest("--ticket-dtype=float32")
    assert (again.status, again.events("prepare"), again.events("tie")) == (0, [], [])
    assert sum(row["tie"] for row in project.rows) == 1


def test_a_measured_ticket_is_tidied_as_a_served_one_is():
    seen = []

    def noting(text):
        return seen.append(text) or "{}"

    suite, text = load_suite("support"), " Hi\xa0there\r\nbye \n"
    Classifier(suite, noting).classify(text)
    Runner(open_mode("noting", suite, None, Settings(), function=noting), False).answer([text])
    assert seen == ["Hi there\nbye"] * 2
