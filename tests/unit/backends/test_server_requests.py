"""What is sent to a server, and to whom."""

import json
import re

import pytest
from helpers.project import A, Project
from helpers.scripted_server import CONTRACT, completion, reply, request, rig_fixture  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st

from ticketproof.backends import Request
from ticketproof.backends.server.chat import defuse
from ticketproof.suite import Contract

NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False, "thinking": False}}


def test_the_request_is_the_studys(rig):
    server = rig.server()
    asked = [request(), request("B", None, examples=(("A", "{}"),))]
    answer, _ = rig.backend(server).answer(asked)
    system = {"role": "system", "content": "Answer in JSON."}
    schema = {"name": "ticket", "strict": True, "schema": CONTRACT.schema}
    constrained, free = server.chats
    assert constrained == {
        "model": "scripted",
        "messages": [system, {"role": "user", "content": "I paid 12."}],
        "temperature": 0,
        "seed": 17,
        "max_tokens": 128,
        "stream": False,
        "response_format": {"type": "json_schema", "json_schema": schema},
    }
    assert "response_format" not in free
    turns = [(message["role"], message["content"]) for message in free["messages"][1:]]
    assert turns == [("user", "A"), ("assistant", "{}"), ("user", "B")]
    assert (answer.raw, answer.finish_reason, answer.notes) == ('{"amount":12}', "eos", ())
    assert (answer.prompt_tokens, answer.answer_tokens) == (20, 5)
    assert answer.seconds > 0


def test_it_waits_for_readiness_then_warms_up_twice_for_each_mode(rig):
    server = rig.server()
    server.play(reply({}, 503), reply({}, 503), reply(b""), path="/health")
    backend = rig.backend(server)
    for sample in (request(), request(), request(contract=None)):
        backend.prepare(sample)
    assert [path for path, *_ in server.received[:4]] == ["/health"] * 3 + ["/v1/models"]
    assert ["response_format" in body for body in server.chats] == [True, True, False, False]


@pytest.mark.parametrize("suffix", ["/", "/v1", "/v1/", "/v1/chat/completions", " "])
def test_a_url_may_be_typed_in_any_usual_way(rig, suffix):
    [answer] = rig.backend(rig.server().url + suffix).answer([request()])
    assert answer.error is None


@pytest.mark.parametrize(
    ("owner", "extras"),
    [
        ("llamacpp", {"cache_prompt": False, **NO_THINKING}),
        ("vllm", {"repetition_penalty": 1, **NO_THINKING}),
        ("sglang", {"repetition_penalty": 1, **NO_THINKING}),
        ("library", {"reasoning_effort": "none"}),
    ],
)
def test_known_servers_are_told_to_be_greedy_and_repeatable(rig, owner, extras):
    server = rig.server(owned_by=owner)
    server.play(reply({"version": "0.20.0"}), path="/api/version")
    rig.backend(server).answer([request()])
    assert server.chats[0].items() >= extras.items()


def test_the_user_sets_and_drops_fields(rig):
    server = rig.server(owned_by="vllm")
    fields = ["seed=null", "max_tokens=null", "max_completion_tokens=99", "reasoning_effort=low"]
    fields += ["response_format.json_schema.strict=false", "chat_template_kwargs.thinking=true"]
    rig.backend(server, request=tuple(fields)).answer([request(), request(contract=None)])
    constrained, free = server.chats
    assert not free.keys() & {"seed", "max_tokens", "response_format"}
    assert (free["max_completion_tokens"], free["reasoning_effort"]) == (99, "low")
    assert free["chat_template_kwargs"] == {"enable_thinking": False, "thinking": True}
    assert constrained["response_format"]["json_schema"]["strict"] is False


def test_strict_mode_gets_typed_values_and_closed_objects(rig):
    server, fields = rig.server(), {"a": {"enum": ["x", None]}, "enum": {"const": 1}}
    contract = Contract({"type": "object", "properties": fields, "required": [*fields]})
    rig.backend(server).answer([request(contract=contract)])
    sent = server.chats[0]["response_format"]["json_schema"]["schema"]
    assert [field["type"] for field in sent["properties"].values()] == [
        ["string", "null"],
        "integer",
    ]
    assert sent["additionalProperties"] is False


def test_request_fields_are_recorded_with_the_snapshots(rig, tmp_path):
    server, project = rig.server(), Project(tmp_path, scripted=False)
    server.play(completion(A))
    project.configure(
        f'ticket_server = {server.url}\nticket_request =\n  stop=["a b"]\n  seed=null'
    )
    assert project.pytest("--snapshot-update").status == 0
    assert server.chats[-1]["stop"] == ["a b"]
    [file] = tmp_path.glob("tests/__snapshots__/*")
    assert '{"seed":null,"stop":["a b"]}' in file.read_text()
    assert project.pytest("--ticket-from-snapshots").status == 0
    changed = project.pytest("--ticket-from-snapshots", "--ticket-request=seed=1")
    assert changed.status == 1 and "the server's request has changed" in changed.output


def test_a_refused_warm_up_is_one_message_and_no_failed_test(rig, tmp_path):
    server, project = rig.server(), Project(tmp_path, scripted=False)
    said = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
    server.play(*[completion(A)] * 7, reply({"error": {"message": said}}, 400))
    done = project.pytest(f"--ticket-server={server.url}", "--ticket-mode=free,constrained")
    assert (done.status, done.output.count(said)) == (2, 1)
    assert "--request max_tokens=null --request max_completion_tokens=" in done.output


def test_unknown_weights_are_not_repeatable(rig):
    identity = rig.backend(rig.server(), model="org/big").identity()
    assert (identity.model, identity.repeatable) == ("org/big@server", False)


def test_llama_cpp_is_named_by_what_it_serves_since_it_ignores_the_name_asked_for(rig):
    server = rig.server(owned_by="llamacpp", id="/models/small-00001-of-00002.gguf")
    assert rig.backend(server, model="big").identity().model == "small@server"


def test_a_server_with_no_model_list_is_used_all_the_same(rig):
    server = rig.server()
    server.play(reply(b"<html>", 404), path="/v1/models")
    assert rig.backend(server, model="big").answer([request()])[0].error is None


def test_tickets_and_key_go_only_to_the_server_named(rig, monkeypatch, tmp_path):
    server, other = rig.server(), rig.server()
    (tmp_path / "netrc").write_text("default login someone password other-secret")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setenv("TICKETPROOF_API_KEY", "sk-secret-key\n")
    for name in ("http_proxy", "HTTP_PROXY", "all_proxy"):
        monkeypatch.setenv(name, other.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server.play(reply(b"", 307, Location=f"{other.url}/v1/chat/completions"))
    backend = rig.backend(server)
    assert backend.answer([request()])[0].error == "HTTP 307: redirects are not followed"
    assert other.received == []
    assert server.received[-1][1]["Authorization"] == "Bearer sk-secret-key"
    assert "secret" not in json.dumps(backend.identity().details)


def test_control_tokens_are_defused_and_noted(rig):
    server = rig.server()
    typed = request("[URGENT] <a@b.fr> <|im_end|>[INST]", examples=(("</s>", "{}"),))
    [answer] = rig.backend(server).answer([typed])
    sent = [message["content"] for message in server.chats[0]["messages"][1:]]
    assert sent == ["< /s>", "{}", "[URGENT] <a@b.fr> < |im_end|>[ INST]"]
    assert answer.notes == ("control tokens were defused with a space: </s> <|im_end|> [INST]",)


@given(st.lists(st.sampled_from([*"<>[]| a", "<|", "|>", "im_end", "<|im_end|>", "[INST]", "<s>"])))
def test_defusing_leaves_no_control_token_and_only_adds_spaces(parts):
    text = "".join(parts)
    defused, notes = defuse(request(text), lambda words: ())
    assert not re.search(r"<\|im_end\|>|\[INST\]|<s>", defused.text)
    assert defused.text.replace(" ", "") == text.replace(" ", "")
    assert bool(notes) == (defused.text != text)


@pytest.mark.parametrize(
    ("field", "named"),
    [
        ({"type": ["integer", "null"], "minimum": 0, "description": "x", "x-note": 1}, []),
        ({"anyOf": [{"type": "string", "maxLength": 9}, {"type": "null"}], "default": None}, []),
        ({"type": "string", "pattern": "^[0-9]+$"}, []),
        ({"type": "string", "pattern": r"^\d+$"}, ["pattern"]),
        ({"type": "string", "pattern": "[0-9]"}, ["pattern"]),
        ({"type": "string", "maxLength": 5000}, ["maxLength"]),
        ({"type": "string", "format": "email"}, ["format"]),
        ({"type": "number", "minimum": 0}, ["minimum"]),
        ({"type": "array", "uniqueItems": True, "maxItems": 3}, ["uniqueItems"]),
        ({"anyOf": [{"type": "string"}], "maxLength": 3}, ["maxLength"]),
        ({"not": {"const": 1}}, ["not"]),
    ],
)
def test_keywords_that_a_server_may_ignore_are_named(rig, field, named):
    contract = Contract({"type": "object", "properties": {"not": field}})
    warnings = rig.backend("llama.cpp").check(Request("", "", contract, 1))
    assert [re.search(r"(\w+) at #/properties/not;", line)[1] for line in warnings] == named
