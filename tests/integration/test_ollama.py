"""A real Ollama on SmolLM2-135M."""

import os
import shutil
import socket
import subprocess
from dataclasses import replace

import pytest
from helpers.scripted_server import CONTRACT, request, rig_fixture  # noqa: F401
from tenacity import Retrying, stop_after_delay, wait_fixed

from ticketproof.errors import TicketproofError

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    from helpers.gguf_writer import write_gguf

    if not (ollama := shutil.which("ollama")):
        pytest.skip("ollama is not on PATH")
    home = tmp_path_factory.mktemp("ollama")
    gguf = write_gguf("smollm2-135m", home / "small.gguf")
    (home / "Modelfile").write_text(f"FROM {gguf}\nPARAMETER num_thread 1\nPARAMETER num_ctx 512")
    with socket.create_server(("127.0.0.1", 0)) as spare:
        host = f"127.0.0.1:{spare.getsockname()[1]}"
    environment = os.environ | {"HOME": str(home), "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
    with subprocess.Popen([ollama, "serve"], env=environment) as server:
        try:
            patiently = Retrying(wait=wait_fixed(0.5), stop=stop_after_delay(60))
            patiently(subprocess.check_call, [ollama, "create", "small"], env=environment, cwd=home)
            yield f"http://{host}"
        finally:
            server.terminate()


def test_it_is_recognised_and_keeps_to_the_contract(rig, url):
    backend, asked = rig.backend(url, timeout=120), request(token_limit=24)
    backend.prepare(asked)
    assert backend.identity().details["server"] == "Ollama"
    [answer] = backend.answer([asked])
    assert CONTRACT.read(answer.raw).fits, answer


def test_a_prompt_that_it_cuts_is_an_error(rig, url):
    backend, asked = rig.backend(url, timeout=120), request(token_limit=2)
    backend.prepare(asked)
    [answer] = backend.answer([replace(asked, text="1,2,3," * 120)])
    assert "the server cut the prompt" in answer.error


def test_a_field_that_it_refuses_stops_the_run(rig, url):
    with pytest.raises(TicketproofError, match="refused the warm-up: HTTP 400"):
        rig.backend(url, request=("reasoning_effort=sometimes",)).prepare(request())
