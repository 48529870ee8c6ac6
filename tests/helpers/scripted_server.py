"""A loopback server that misbehaves on demand. Real answers come from a real llama-server."""

import json
import threading
import time
from contextlib import ExitStack, closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from ticketproof.backends import Request, open_backend
from ticketproof.settings import Settings
from ticketproof.suite import Contract

CHAT = "/v1/chat/completions"
CONTRACT = Contract(
    {
        "type": "object",
        "properties": {"amount": {"type": ["integer", "null"]}},
        "required": ["amount"],
        "additionalProperties": False,
    }
)


def request(text="I paid 12.", contract=CONTRACT, token_limit=128, examples=()):
    return Request("Answer in JSON.", text, contract, token_limit, examples)


def reply(body, status=200, **headers):
    """A step that sends `body`, as JSON unless it is bytes."""
    data = body if isinstance(body, bytes) else json.dumps(body).encode()

    def step(handler):
        handler.send_response(status)
        for name, value in {"Content_Length": len(data), **headers}.items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(data)

    return step


def completion(content='{"amount":12}', finish_reason="stop", prompt_tokens=20, **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    usage = {"prompt_tokens": prompt_tokens, "completion_tokens": 5}
    return reply({"choices": [choice], "usage": usage})


def drip(start):
    """A step that sends `start`, then a byte at a time until the client leaves."""

    def step(handler):
        handler.close_connection = True
        handler.wfile.write(start)
        while True:
            handler.wfile.write(b"x")
            time.sleep(0.02)

    return step


def hang_up(handler):
    handler.close_connection = True


class ScriptedServer(ThreadingHTTPServer):
    """Each path plays its steps in order, and then repeats the last."""

    def __init__(self, **card):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.received = []  # (path, headers, body)
        self.scripts = {}
        self.play(completion())
        self.play(reply({"data": [{"id": "scripted", **card}]}), path="/v1/models")
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()

    def play(self, *steps, path=CHAT):
        self.scripts[path] = list(steps)

    @property
    def chats(self):
        return [body for path, _, body in self.received if path == CHAT]

    def close(self):
        self.play(hang_up)  # for the connections that are still open
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        data = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.body = json.loads(data) if data else None
        self.server.received.append((self.path, self.headers, self.body))
        steps = self.server.scripts.get(self.path, [reply(b"no such page", 404)])
        (steps.pop(0) if len(steps) > 1 else steps[0])(self)

    do_GET = do_POST

    def handle(self):
        with suppress(ConnectionError):  # the client gave up, as it should
            super().handle()

    def log_message(self, *_):
        pass


class Rig(ExitStack):
    """Servers and backends that close with the test."""

    def server(self, **card):
        return self.enter_context(closing(ScriptedServer(**card)))

    def backend(self, *servers, **settings):
        urls = tuple(getattr(server, "url", server) for server in servers)
        return self.enter_context(closing(open_backend(Settings(servers=urls, **settings))))

    def ask(self, *steps, text="I paid 12.", **settings):
        """The answer to one ticket from a server that plays `steps`."""
        server = self.server()
        server.play(*steps)
        return self.backend(server, **settings).answer([request(text)])[0]


@pytest.fixture(name="rig")
def rig_fixture(monkeypatch):
    monkeypatch.delenv("TICKETPROOF_API_KEY", raising=False)
    monkeypatch.setattr("ticketproof.backends.server.pool.FIRST_PAUSE", 0)
    with Rig() as rig:
        yield rig
