"""A real llama-server on SmolLM2-135M."""

import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers.scripted_server import CONTRACT, Rig, request, rig_fixture  # noqa: F401

from ticketproof import strict
from ticketproof.backends import Request
from ticketproof.backends.server import ServerBackend
from ticketproof.backends.server.llama import Address
from ticketproof.backends.store import (
    LockedFile,
    LockedModel,
    fingerprint,
    local_path,
    locked_models,
)
from ticketproof.errors import TicketproofError
from ticketproof.settings import Settings
from ticketproof.suite import Contract

pytestmark = pytest.mark.real

OWNER = """
import sys
from ticketproof.backends import open_backend
from ticketproof.settings import Settings
print(open_backend(Settings(sys.argv[1], servers=("llama.cpp",))).shared_url(), flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    from helpers.gguf_writer import write_gguf

    return str(write_gguf("smollm2-135m", tmp_path_factory.mktemp("gguf") / "small.gguf"))


@pytest.fixture(scope="module")
def llama(gguf):
    with Rig() as rig:
        yield rig.backend("llama.cpp", model=gguf)


def children():
    return set(psutil.Process().children(recursive=True))


def test_the_written_weights_still_know_things(llama):
    [answer] = llama.answer([request("What is the capital of France?", None, 16)])
    assert "Paris" in answer.raw


def test_answers_fit_and_repeat_whatever_came_before(llama):
    first, cut, again = llama.answer([request(), request("Hi", token_limit=2), request()])
    assert first.finish_reason == "eos"
    assert CONTRACT.fits(strict.decode(first.raw))
    assert (again.raw, again.prompt_tokens) == (first.raw, first.prompt_tokens)
    assert (cut.finish_reason, cut.answer_tokens) == ("length", 2)


def test_nullable_fields_and_nested_references_work(llama):
    inner = {"type": "object", "properties": {"b": {"$ref": "#/$defs/B"}}, "required": ["b"]}
    fields = {
        "a": {"anyOf": [{"$ref": "#/$defs/A"}, {"type": "null"}]},
        "c": {"type": ["string", "null"], "maxLength": 5},
    }
    definitions = {"A": inner, "B": {"enum": ['é"q']}}
    contract = Contract(
        {"type": "object", "properties": fields, "required": ["a", "c"], "$defs": definitions}
    )
    assert contract.fits(strict.decode(llama.answer([request("Hi", contract)])[0].raw))


def test_a_grammar_that_does_not_compile_is_foreseen_and_named(llama):
    field = {"type": "string", "pattern": r"^\d{4}$"}
    contract = Contract({"type": "object", "properties": {"a": field}, "required": ["a"]})
    [answer] = llama.answer([request("Hi", contract, 24)])
    assert llama.check(Request("", "", contract, 1))
    assert "did not enforce" in f"{answer.error} {answer.notes}"


def test_the_models_own_control_tokens_are_read_as_text(llama):
    texts = ["[URGENT] <reponame>", "[URGENT] < reponame>"]
    typed, spaced = llama.answer([request(text, None, 1) for text in texts])
    assert typed.prompt_tokens == spaced.prompt_tokens
    assert (typed.notes, spaced.notes) == (
        ("control tokens were defused with a space: <reponame>",),
        (),
    )


def test_an_overlong_ticket_is_an_error_that_names_both_lengths(llama):
    long, short = llama.answer([request("a " * 9000), request(token_limit=1)])
    assert "(9019 tokens)" in long.error
    assert "(8192 tokens)" in long.error
    assert short.error is None


def test_the_same_server_by_url_needs_its_key(llama, rig, monkeypatch):
    address = Address.parse(llama.shared_url())
    with pytest.raises(TicketproofError, match="HTTP 401"):
        rig.backend(address.url).prepare(request())
    monkeypatch.setenv("TICKETPROOF_API_KEY", address.key())
    backend = rig.backend(address.url)
    assert backend.identity().model == "small@server"
    assert backend.answer([request()])[0].raw == llama.answer([request()])[0].raw


def test_workers_borrow_one_server_that_a_finished_thread_started(gguf, rig):
    before = children()
    owner, settings = rig.backend("llama.cpp", model=gguf), Settings(gguf, servers=("llama.cpp",))
    workers = [ServerBackend(settings, owner.shared_url) for _ in range(2)]
    assert owner.identity() == workers[0].identity()
    assert children() == before
    starter = threading.Thread(target=owner.shared_url)
    starter.start()
    starter.join()
    started = children()
    with ThreadPoolExecutor() as threads:
        [a], [b] = threads.map(lambda worker: worker.answer([request(token_limit=3)]), workers)
    assert a.raw == b.raw != ""
    workers[0].close()
    assert children() == started != before
    owner.close()
    assert children() == before


def test_after_the_server_dies_each_ticket_has_the_end_of_its_log(gguf, rig):
    before = children()
    backend = rig.backend("llama.cpp", model=gguf, retries=3)
    backend.prepare(request(token_limit=1))
    [server] = (child for child in children() - before if "--model" in child.cmdline())
    server.kill()
    backend.prepare(request(contract=None))
    for answer in backend.answer([request(), request()]):
        assert re.match("llama-server has stopped. Its log ends: .*slot", answer.error)
        assert answer.retries == 0


def test_weights_that_do_not_load_are_one_message_with_the_log(gguf, rig, tmp_path):
    before = children()
    with Path(gguf).open("rb") as whole:
        (tmp_path / "cut.gguf").write_bytes(whole.read(1 << 22))
    with pytest.raises(TicketproofError, match=r"(?s)log ends.*failed to load"):
        rig.backend("llama.cpp", model=str(tmp_path / "cut.gguf")).prepare(request())
    assert children() == before


def test_a_named_device_must_exist(gguf, rig):
    with pytest.raises(TicketproofError, match="no device 'cuda:99'"):
        rig.backend("llama.cpp", model=gguf, device="cuda:99").identity()


def test_shards_are_served_by_path_and_by_locked_name(gguf, rig, monkeypatch, tmp_path):
    monkeypatch.setenv("TICKETPROOF_MODELS", str(tmp_path))
    names = ["split-00002-of-00002.gguf", "split-00001-of-00002.gguf"]
    where = LockedModel("split", "gguf", "someone/split", "0" * 40, ())
    paths = [local_path(where, LockedFile(name, 0, "")) for name in names]
    paths[0].parent.mkdir(parents=True)
    split = ["llama-gguf-split", "--split-max-tensors", "200", gguf, paths[0].parent / "split"]
    subprocess.run(split, check=True, capture_output=True)
    files = tuple(LockedFile(p.name, p.stat().st_size, fingerprint(p)) for p in paths)
    locked = LockedModel("split", "gguf", where.repository, where.revision, files)
    monkeypatch.setitem(locked_models(), "split", locked)
    by_name = rig.backend("llama.cpp", model="split", device="cpu")
    by_path = rig.backend("llama.cpp", model=str(paths[0]), device="cpu")
    assert by_name.identity() == by_path.identity()
    assert by_name.identity().model == "split@llama.cpp"
    assert by_name.answer([request(token_limit=1)])[0].error is None


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_nothing_outlives_an_owner_that_never_closes(gguf, name):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with psutil.Popen([sys.executable, "-c", OWNER, gguf], **pipes) as owner:
        address = Address.parse(owner.stdout.readline().strip())
        started = owner.children()
        owner.send_signal(getattr(signal, name))
    assert len(started) == 2
    for _ in range(200):
        if not (started := [p for p in psutil.wait_procs(started, 0.1)[1] if runs(p)]):
            break
    assert not started
    assert not address.folder.exists()


def runs(process):
    """A container may have nobody to reap an orphan that has ended."""
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_a_recorded_run_repeats_on_two_workers(gguf, tmp_path):
    suite = tmp_path / "paid"
    suite.mkdir()
    (suite / "schema.json").write_text(strict.compact(CONTRACT.schema))
    (suite / "prompt.txt").write_text("Give the amount as JSON.")
    (suite / "suite.toml").write_text("token_limit = 24")
    rows = [{"id": f"t{n}", "text": f"I paid {n}.", "expected": {"amount": n}} for n in (7, 12)]
    (suite / "test.jsonl").write_text("\n".join(map(strict.compact, rows)))
    run = [sys.executable, "-m", "ticketproof", "run", "paid", "--server", "llama.cpp"]
    run += ["--model", gguf, "--mode", "constrained"]
    for flags in (["--snapshot-update"], ["--no-cache", "--require-baseline", "-n", "2"]):
        subprocess.run(run + flags, cwd=tmp_path, check=True, timeout=300)
        [totals] = strict.decode((tmp_path / "reports/summary.json").read_text())["runs"]
        assert totals["counts"]["schema_valid"] == 2
