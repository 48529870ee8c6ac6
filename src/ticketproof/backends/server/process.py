"""Starting a llama-server on loopback, and making sure that it stops."""

import secrets
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock

from ticketproof.backends.server.client import Client, Failure
from ticketproof.backends.server.survey import POLL_SECONDS, READY_SECONDS, is_loading
from ticketproof.errors import TicketproofError
from ticketproof.text import printable

_LOG_LINES = 8


@dataclass(frozen=True)
class Address:
    """How any of the user's processes reaches the server. Its text holds no secret."""

    url: str
    folder: Path  # private to the user: holds the key, the log and the lock

    def __str__(self) -> str:
        return f"{self.url}#{self.folder}"

    @classmethod
    def parse(cls, text: str) -> Self:
        url, _, folder = text.partition("#")
        return cls(url, Path(folder))

    def key(self) -> str:
        return (self.folder / "key").read_text()

    def turn(self) -> BaseFileLock:
        return FileLock(self.folder / "turn")

    def last_words(self) -> str:
        lines = []
        with suppress(OSError), (self.folder / "log").open("rb") as log:
            log.seek(max(0, log.seek(0, 2) - 2000))
            lines = log.read().decode(errors="replace").splitlines()[-_LOG_LINES:]
        tail = " // ".join(" ".join(line.split()) for line in lines)  # a row's error is one line
        return f"llama-server has stopped. Its log ends: {printable(tail)}"


def start(command: list[str], environment: Mapping[str, str], cleanup: ExitStack) -> Address:
    """Run the server until `cleanup` closes or this process ends, and wait until it is ready."""
    port = _free_port()
    address = Address(f"http://127.0.0.1:{port}", Path(tempfile.mkdtemp(prefix="ticketproof-")))
    (address.folder / "key").write_text(secrets.token_hex())
    # In sessions of their own, so that a signal to our group cannot stop the guard first.
    guard = subprocess.Popen(
        [sys.executable, "-P", str(Path(__file__).with_name("guard.py")), str(address.folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        bufsize=0,
        start_new_session=True,
    )
    cleanup.enter_context(guard)
    assert guard.stdin is not None
    with (address.folder / "log").open("wb") as log:
        server = subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env={**environment, "LLAMA_API_KEY": address.key()},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    cleanup.callback(server.wait)
    cleanup.callback(server.kill)  # it has nothing to save
    guard.stdin.write(b"%d\n" % server.pid)
    _wait_until_ready(server, address)
    return address


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _wait_until_ready(server: subprocess.Popen[bytes], address: Address) -> None:
    deadline = time.monotonic() + READY_SECONDS
    with closing(Client(address.url, "", timeout=5)) as client:
        while server.poll() is None:
            with suppress(Failure):  # it is not listening yet
                if not is_loading(client):
                    return
            if time.monotonic() > deadline:
                raise TicketproofError(f"llama-server is still not ready after {READY_SECONDS} s")
            time.sleep(POLL_SECONDS)
    raise TicketproofError(address.last_words())
