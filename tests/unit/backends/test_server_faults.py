"""Whatever a server replies, the ticket gets a row with the cause."""

import gzip
import time
from email.utils import formatdate

import pytest
from helpers.scripted_server import (
    completion,
    drip,
    hang_up,
    reply,
    request,
    rig_fixture,  # noqa: F401
)

from ticketproof.backends.server.client import Client, Rejected

FAULTS = {
    "content is null": completion(None),
    "only reasoned": completion(None, "length", reasoning="Let me see"),
    "only reasoned. Turn": completion("", "length", reasoning_content="Let me see"),
    "model only reasoned": completion("<think>\nLet me see", "length"),
    "not text": completion([{"type": "text"}]),
    "no finish_reason": completion(finish_reason=None),
    "finish_reason is content_filter": completion(finish_reason="content_filter"),
    "no choices: {'choices': []}": reply({"choices": []}),
    "no choices: {'choices': 'abc'}": reply({"choices": "abc"}),
    "no choices: [1]": reply([1]),
    "not JSON: <html> \\u001b[2J": reply(b"<html>\n\x1b[2J"),
    "not JSON: [[[": reply(b"[" * 100_000),
    "not JSON: it is empty": reply(b""),
    "1 MiB": completion("x" * (1 << 20)),
    "limit of 1 MiB": reply(gzip.compress(b" " * (1 << 22)), Content_Encoding="gzip"),
    "HTTP 429: slow down": reply({"error": {"message": "slow down"}}, 429),
    "HTTP 400: flat": reply({"object": "error", "message": "flat"}, 400),
    "HTTP 500: bare": reply({"error": "bare"}, 500),
    "HTTP 503: Service Unavailable": reply(b"", 503),
    "closed connection": hang_up,
    "IncompleteRead": reply(b"{", Content_Length=9, Connection="close"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_one_error_row_and_the_next_ticket_is_answered(rig, cause):
    server = rig.server()
    server.play(FAULTS[cause], completion())
    failed, answered = rig.backend(server).answer([request(), request()])
    assert (failed.raw, failed.finish_reason, failed.retries) == ("", "error", 0)
    assert cause in failed.error
    assert len(failed.error) < 400
    assert answered.finish_reason == "eos"
    assert len(server.chats) == 2


@pytest.mark.parametrize("raw", ["Sure! 12", '{"amount":"12"}', '```json\n{"amount":1}\n```'])
def test_text_that_ignores_the_schema_is_kept_and_the_server_is_blamed(rig, raw):
    answer = rig.ask(completion(raw))
    assert (answer.raw, answer.finish_reason) == (raw, "eos")
    assert answer.notes == ("the server did not enforce the schema",)


def test_length_is_a_truncation_and_no_fault_of_the_server(rig):
    answer = rig.ask(completion('{"amo', "length"))
    assert (answer.finish_reason, answer.error, answer.notes) == ("length", None, ())


@pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 OK\r\nX-Endless: ",
        b"HTTP/1.1 200 OK\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nffff\r\n",
    ],
)
def test_an_endless_drip_ends_at_the_deadline(rig, start):
    assert rig.ask(drip(start), timeout=0.3).error == "timed out: no whole reply within 0.3 s"


@pytest.mark.parametrize(
    "echo",
    [
        reply({"error": {"message": "x" * 290 + "sk-secret-key"}}, 401),
        reply(b"<p>sk-secret-key"),
        reply({"seen": "sk-secret-key"}),
        completion("Bearer sk-secret-key"),
    ],
)
def test_a_key_that_the_server_repeats_is_hidden(rig, monkeypatch, echo):
    monkeypatch.setenv("TICKETPROOF_API_KEY", "sk-secret-key")
    answer = repr(rig.ask(echo))
    assert "***" in answer
    assert "sk-" not in answer


def test_a_server_that_read_fewer_tokens_than_there_are_words_cut_the_prompt(rig):
    answer = rig.ask(completion(prompt_tokens=4096), text="word " * 5000)
    assert "read 4096 tokens of at least 5003" in answer.error


@pytest.mark.parametrize("kept", [4096, 4095, 2050], ids=["all", "all-but-one", "half"])
def test_a_silent_cut_is_told_from_a_long_prompt_that_fits(rig, kept):
    def like_ollama(handler):
        tokens = len(handler.body["messages"][-1]["content"])
        completion(prompt_tokens=tokens if tokens < 4096 else kept)(handler)

    server = rig.server(id="small:latest")
    server.play(like_ollama)
    loaded = {"name": "small:latest", "context_length": 4096}
    server.play(reply({"models": [loaded]}), path="/api/ps")
    backend = rig.backend(server, model="small")
    backend.prepare(request())
    *fitting, cut = backend.answer([request("退" * size) for size in (9, 2050, 4000, 4200)])
    assert [answer.error for answer in fitting] == [None] * 3
    assert f"read {kept} tokens, and its context holds 4096" in cut.error


def test_a_server_lost_after_the_start_gives_rows_even_in_the_next_mode(rig):
    server = rig.server()
    backend = rig.backend(server)
    backend.prepare(request())
    server.close()
    backend.prepare(request(contract=None))
    assert "refused" in backend.answer([request()])[0].error


@pytest.mark.parametrize("echo", [rb"sk\/top+secret", b"sk%2Ftop%2Bsecret", rb"sk/top\u002bsecret"])
def test_an_escaped_key_is_hidden_too(rig, monkeypatch, echo):
    monkeypatch.setenv("TICKETPROOF_API_KEY", "sk/top+secret")
    assert rig.ask(reply(b'{"sent": "%s"}' % echo, 500)).error == 'HTTP 500: {"sent": "***"}'


def test_a_token_in_the_urls_path_is_sent_and_never_shown(rig):
    server, path = rig.server(), "/gateway/tok_9f8e7d6c/v1"
    server.play(reply(f"Cannot POST {path}".encode(), 500), path=f"{path}/chat/completions")
    backend = rig.backend(server.url + path, model="small")
    assert backend.answer([request()])[0].error == "HTTP 500: Cannot POST /gateway/***/v1"
    assert backend.identity().details["device"] == f"{server.url}/gateway/***/v1"


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        (lambda: {"retry_after_ms": 1500, "Retry_After": 2}, 1.5),
        (lambda: {"Retry_After": "2.5"}, 2.5),
        (lambda: {"Retry_After": formatdate(time.time() + 3600, usegmt=True)}, 3600),
        (lambda: {"Retry_After": "soon"}, 0),
        (lambda: {"Retry_After": "nan"}, 0),
    ],
)
def test_every_way_of_asking_to_wait_is_read(rig, header, seconds):
    server = rig.server()
    server.play(reply({}, 429, **header()), path="/busy")
    with pytest.raises(Rejected) as caught:
        Client(server.url, "", 5).call(f"{server.url}/busy")
    assert caught.value.wait == pytest.approx(seconds, rel=0.02)


def test_an_answer_hides_a_token_but_keeps_a_word_of_the_ticket(rig, monkeypatch):
    monkeypatch.setenv("TICKETPROOF_API_KEY", "not-needed")
    server, path = rig.server(), "/tok_9f8e7d6c/v1"
    server.play(completion(f"not-needed {path}"), path=f"{path}/chat/completions")
    [answer] = rig.backend(server.url + path, model="a").answer([request("It is not-needed.")])
    assert answer.raw == "not-needed /***/v1"


def test_content_in_parts_is_joined_without_its_thinking(rig):
    parts = [{"type": "thinking", "thinking": [{"text": "Hm"}]}, {"type": "text", "text": "{}"}]
    assert rig.ask(completion(parts)).raw == "{}"
    assert "only reasoned" in rig.ask(completion(parts[:1])).error
