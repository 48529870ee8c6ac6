import hashlib
import json
import shutil
from itertools import pairwise
from types import SimpleNamespace

import psutil
import pytest
import torch
from helpers.runs import row, write_lines, write_suite
from huggingface_hub import constants
from typer.testing import CliRunner

from ticketproof.backends import store
from ticketproof.backends.store import LockedFile, LockedModel, locked_models
from ticketproof.cli import app
from ticketproof.errors import TicketproofError

FILE = LockedFile("model.safetensors", 7, hashlib.sha256(b"weights").hexdigest())
MODEL = LockedModel("small", "chat", "owner/small", "0" * 40, (FILE,))


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """No programs, no models and no downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("TICKETPROOF_MODELS", str(tmp_path / "models"))
    monkeypatch.setitem(locked_models(), "small", MODEL)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(store, "_download", lambda *_: pytest.fail("doctor downloaded"))


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def doctor(*arguments):
    """The problems by topic, each with its fix, and all the output."""
    result = command("doctor", "--model=small", "--device=cpu", *arguments)
    lines = result.output.splitlines()
    problems = {}
    for line, following in pairwise(lines):
        if line.startswith("problem"):
            assert following.strip().startswith("fix: ")
            problems[line.split()[1]] = line + following
    assert result.exit_code == bool(problems)
    return problems, result.output


def store_weights(content):
    (path := store.local_path(MODEL, FILE)).parent.mkdir(parents=True)
    path.write_bytes(content)
    return path


def test_a_sound_machine_has_no_problem():
    store_weights(b"weights")
    problems, output = doctor()
    assert not problems
    assert "verified" in output
    assert "of float64" in output


@pytest.mark.parametrize("model", ["small", "OWNER/small", "someone/else"])
def test_a_missing_model_is_a_problem_only_offline(model, monkeypatch):
    problems, output = doctor("--model", model)
    assert not problems
    assert "the first run downloads" in output
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "ticketproof fetch" in doctor("--model", model)[0]["model"]


def test_a_damaged_file_is_named_and_left_alone():
    path = store_weights(b"weighty")
    assert str(path.resolve()) in doctor()[0]["model"]
    assert path.exists()


def test_an_unknown_model_is_bad_usage():
    with pytest.raises(TicketproofError, match="unknown model"):
        doctor("--model=./nothing")


def test_a_missing_device_is_explained_and_the_rest_is_still_checked():
    problems, output = doctor("--device=cuda:99")
    assert "cuda:99" in problems["device"]
    assert "llama-server" in output


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine where CUDA is not usable")
def test_falling_back_from_cuda_is_a_problem_only_beside_a_driver(monkeypatch):
    assert not doctor("--device=auto")[0]
    monkeypatch.setattr(shutil, "which", lambda name: name)
    assert "nvidia-smi" in doctor("--device=auto")[0]["cuda"]


@pytest.mark.parametrize("fault", [1.2, float("nan")])
def test_wrong_arithmetic_is_caught(monkeypatch, fault):
    right = torch.nn.functional.scaled_dot_product_attention

    def wrong(x, *others, **options):
        return right(x, *others, **options) * (1 if x.dtype == torch.float64 else fault)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", wrong)
    assert list(doctor()[0]) == ["computation"]


def test_memory_is_weighed_against_the_model_in_its_dtype(monkeypatch):
    monkeypatch.setattr(
        psutil, "virtual_memory", lambda: SimpleNamespace(available=1.5e9, total=8e9)
    )
    assert "memory" not in doctor("--model=smollm2-360m", "--dtype=bfloat16")[0]
    assert "memory" in doctor("--model=smollm2-360m", "--dtype=float32")[0]


def test_the_disk_needs_room_only_for_what_is_missing(monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=6))
    assert list(doctor()[0]) == ["disk"]
    store_weights(b"weights")
    assert not doctor()[0]


def test_folders_that_cannot_be_written_are_problems(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    for variable in ("TICKETPROOF_MODELS", "TICKETPROOF_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / "file" / "below"))
    assert list(doctor()[0]) == ["disk", "cache"]


def test_only_a_gguf_needs_llama_server(tmp_path):
    (tmp_path / "mine.gguf").write_bytes(b"GGUF")
    assert "llama-server" not in doctor()[0]
    for model in ("mine.gguf", "qwen2.5-7b-gguf"):
        assert "conda-forge" in doctor("--model", model)[0]["llama-server"]


@pytest.fixture
def suite(tmp_path):
    """A suite that cannot be found by its name alone, with a report."""
    (tmp_path / "suites").mkdir()
    suite = write_suite(tmp_path / "suites")
    command("score", suite, write_lines(tmp_path / "rows.jsonl", map(row, range(4))))
    return suite


def test_a_report_is_compared_with_its_suite_or_said_not_to_be(suite):
    assert "agree with each other and with desk" in doctor("--suite", suite)[1]
    tickets = suite / "test.jsonl"
    tickets.write_text(tickets.read_text().replace("text 2", "other words"))
    assert "t2" in doctor("--suite", suite)[0]["reports"]
    assert "not compared with its suite desk" in doctor()[1]


def test_totals_that_the_answers_do_not_give_are_a_problem(suite, tmp_path):
    summary = json.loads((path := tmp_path / "reports/summary.json").read_bytes())
    summary["runs"][0]["counts"]["exact"] = 3
    path.write_text(json.dumps(summary))
    assert "answers.jsonl gives" in doctor()[0]["reports"]


def test_a_named_report_folder_must_hold_one():
    assert "not a report folder" in doctor("--reports=nowhere")[0]["reports"]
