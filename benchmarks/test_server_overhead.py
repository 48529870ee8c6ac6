"""What our client adds to a request: `pytest benchmarks/test_server_overhead.py`.

The server replies at once, and its own time is in every figure, so each is an upper bound.
"""

import pytest
import requests
from helpers.scripted_server import CHAT, completion, rig_fixture  # noqa: F401

from ticketproof.backends import Request
from ticketproof.backends.server.chat import write_body
from ticketproof.files import bundled
from ticketproof.suite.contract import read_contract
from ticketproof.suite.prompt import build_prompt

pytestmark = pytest.mark.benchmark(group="one request to a server that replies at once")

CONTRACT = read_contract(bundled("fixtures/dossiers/schema.json"))
REQUEST = Request(build_prompt(CONTRACT), "Ma facture de 120 € est fausse. " * 5, CONTRACT, 128)


@pytest.fixture
def server(rig):
    server = rig.server()
    server.play(completion('{"categorie":"facturation","priorite":"haute","montant":120}'))
    return server


def test_ticketproof(benchmark, rig, server):
    backend = rig.backend(server)
    backend.prepare(REQUEST)
    [answer] = benchmark(backend.answer, [REQUEST])
    assert (answer.error, answer.notes) == (None, ())


def test_plain_requests_session(benchmark, server):
    body = write_body(REQUEST, "scripted")
    with requests.Session() as session:
        session.trust_env = False
        assert benchmark(lambda: session.post(server.url + CHAT, json=body).json())["choices"]
