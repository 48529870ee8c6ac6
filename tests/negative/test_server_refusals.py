"""A problem at the start is one clear message."""

import sys

import pytest
from helpers.scripted_server import reply, request, rig_fixture  # noqa: F401

from ticketproof.errors import TicketproofError


@pytest.fixture
def any_program(monkeypatch):
    """These refusals come before llama-server is run."""
    monkeypatch.setattr("shutil.which", lambda name: sys.executable)


def test_connection_refused(rig):
    server = rig.server()
    server.close()
    with pytest.raises(TicketproofError, match=f"{server.url} failed: .*refused.*running"):
        rig.backend(server).prepare(request())


@pytest.mark.parametrize(
    ("status", "advice"), [(401, "TICKETPROOF_API_KEY"), (404, "name"), (422, "\n.*--request")]
)
def test_a_server_that_turns_every_ticket_away(rig, status, advice):
    server = rig.server()
    server.play(reply({"error": "no"}, status))
    with pytest.raises(TicketproofError, match=f"HTTP {status}: no.*{advice}"):
        rig.backend(server).prepare(request())


def test_a_server_that_never_gets_ready(rig, monkeypatch):
    monkeypatch.setattr("ticketproof.backends.server.endpoint.READY_SECONDS", 0)
    server = rig.server()
    server.play(reply({}, 503), path="/health")
    with pytest.raises(TicketproofError, match="still not ready"):
        rig.backend(server).identity()


def test_several_models_and_no_name(rig):
    server = rig.server()
    server.play(reply({"data": [{"id": "a"}, {"id": "b"}]}), path="/v1/models")
    with pytest.raises(TicketproofError, match="name one of a, b"):
        rig.backend(server).identity()


def test_servers_with_different_models(rig):
    with pytest.raises(TicketproofError, match="different models: a, b"):
        rig.backend(rig.server(id="a"), rig.server(id="b")).prepare(request())


@pytest.mark.parametrize("url", ["llamacpp", "localhost:8080", "http://", "http://[::1"])
def test_what_is_not_a_url(rig, url):
    with pytest.raises(TicketproofError, match="unknown server"):
        rig.backend(url).identity()


@pytest.mark.parametrize("form", ["http://me:hush@{}", "http://{}/v1?key=hush"])
def test_a_secret_in_the_url_is_refused_and_not_shown(rig, form):
    with pytest.raises(TicketproofError, match="TICKETPROOF_API_KEY") as caught:
        rig.backend(form.format(rig.server().url.removeprefix("http://"))).identity()
    assert "hush" not in str(caught.value)


def test_a_key_that_would_break_the_header_is_refused_and_not_shown(rig, monkeypatch):
    monkeypatch.setenv("TICKETPROOF_API_KEY", "hush\r\nX-Other: 1")
    with pytest.raises(TicketproofError, match="no API key has") as caught:
        rig.backend(rig.server()).identity()
    assert "hush" not in str(caught.value)


@pytest.mark.parametrize(
    "setting", [{"concurrency": 0}, {"retries": -1}, {"timeout": 0}, {"timeout": float("nan")}]
)
def test_impossible_numbers(rig, setting):
    with pytest.raises(TicketproofError, match=r"must be|negative"):
        rig.backend("llama.cpp", **setting)


@pytest.mark.parametrize("field", ["seed", "=1", "a..b=1", "stream=true", "a={b:1}", "a=False"])
def test_a_request_field_that_cannot_be_sent(rig, field):
    with pytest.raises(TicketproofError, match="request"):
        rig.backend(rig.server(), request=(field,))


def test_the_key_as_a_request_field_is_refused_and_not_shown(rig, monkeypatch):
    monkeypatch.setenv("TICKETPROOF_API_KEY", "hush-hush")
    with pytest.raises(TicketproofError, match=r"^a request field cannot hold the API key: it"):
        rig.backend(rig.server(), request=("api_key=hush-hush",))


def test_request_fields_without_a_server(rig):
    with pytest.raises(TicketproofError, match="none is named"):
        rig.backend(request=("seed=1",))


def test_our_own_server_beside_a_url(rig):
    with pytest.raises(TicketproofError, match="not both"):
        rig.backend("llama.cpp", rig.server())


def test_a_missing_llama_server_comes_with_the_way_to_install_it(rig, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(TicketproofError, match=r"not on PATH.*conda-forge"):
        rig.backend("llama.cpp", model="qwen2.5-7b-gguf").identity()


@pytest.mark.usefixtures("any_program")
@pytest.mark.parametrize(
    ("model", "message"),
    [
        (None, "needs a GGUF model: .*qwen2.5-7b-gguf"),
        ("smollm2-360m", "needs a GGUF model, not 'smollm2-360m'"),
        ("absent.gguf", "absent.gguf: No such file"),
        ("page.gguf", "page.gguf: not a GGUF file"),
        ("part-00001-of-00002.gguf", "part-00002-of-00002.gguf: No such file"),
    ],
)
def test_what_is_not_a_whole_gguf(rig, monkeypatch, tmp_path, model, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "page.gguf").write_text("<html>")
    (tmp_path / "part-00001-of-00002.gguf").write_text("GGUF")
    with pytest.raises(TicketproofError, match=message):
        rig.backend("llama.cpp", model=model, device="cpu").identity()
