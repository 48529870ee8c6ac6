import os

import pytest
from helpers.runs import row, write_lines, write_suite
from typer.testing import CliRunner

from ticketproof.backends.store import fingerprint, local_path, locked_models
from ticketproof.cli import app
from ticketproof.files import cache_folder, digest
from ticketproof.modes.fitted.storage import fit_once
from ticketproof.runner import Cache

needs_links = pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TICKETPROOF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TICKETPROOF_MODELS", "models")
    write_suite(tmp_path)
    write_lines(tmp_path / "rows.jsonl", map(row, range(4)))
    return tmp_path


def command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def generate(home):
    """One of everything, by the code that really writes it."""
    for _ in range(2):
        command("score", "desk", "rows.jsonl")
    Cache("scope", read=True, write=True).put("key", "answer")
    fit_once(digest("key"), int, lambda: [1], reuse=True)
    fingerprint(home / "rows.jsonl")
    put(home / "reports" / f".report.html.{'0' * 32}.tmp")


def test_what_runs_wrote_goes_and_all_else_stays(home):
    for name in ("reports/README.md", "reports/previous/notes.txt", "__snapshots__/a.ticket-ambr"):
        put(home / name)
    for name in ("notes.txt", "answers/mine/0123456789abcdef", "fitted/mine.safetensors"):
        put(cache_folder() / name)
    before = files(home)
    generate(home)
    command("clean")
    assert files(home) == before
    assert command("clean") == "Nothing to remove.\n"


def test_a_dry_run_says_the_same_and_removes_nothing(home):
    generate(home)
    before = files(home)
    said = command("clean", "--dry-run")
    assert files(home) == before
    assert said.replace("Would remove", "Removed") == command("clean")
    assert not list(cache_folder().iterdir())


@pytest.mark.parametrize("summary", [None, "[]", "not JSON", '{"format": 1, "runs": []}'])
def test_another_tools_files_with_our_names_stay(home, summary):
    put(home / "reports/report.html")
    if summary:
        put(home / "reports/summary.json", summary)
    before = files(home)
    assert command("clean").startswith("Kept reports")
    assert files(home) == before


def test_a_report_that_someone_edited_stays_whole(home):
    command("score", "desk", "rows.jsonl", "--reports", "out")
    put(home / "out/summary.md", "with my remarks")
    before = files(home)
    assert "summary.md" in command("clean", "--reports", "out")
    assert files(home) == before


@needs_links
def test_a_report_behind_a_link_stays(home):
    command("score", "desk", "rows.jsonl", "--reports", "archive")
    (home / "reports").mkdir()
    (home / "reports/previous").symlink_to(home / "archive")
    assert command("clean") == "Nothing to remove.\n"


@needs_links
def test_models_go_only_when_asked_and_only_the_locked_files(home):
    model = locked_models()["smollm2-135m"]
    own, shared = (home / local_path(model, file) for file in model.files[:2])
    blobs = own.parents[2] / "blobs"
    others = {own.parent.with_name("f" * 40) / shared.name: "shared", own.with_name("x"): "x"}
    for link, blob in (others | {own: "own", shared: "shared"}).items():
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(put(blobs / blob))
    put(home / "models/models--someone--else/snapshots" / model.revision / own.name)
    before = files(home)
    command("clean")
    command("clean", "--models", "--dry-run")
    assert files(home) == before
    command("clean", "--models")
    assert before.keys() - files(home).keys() == {own, shared, blobs / "own"}
