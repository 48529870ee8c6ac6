"""A llama-server of our own: its program, weights and settings, and a process that surely stops."""

import os
import platform
import re
import secrets
import shutil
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

from ticketproof.backends import Identity
from ticketproof.backends.server.chat import SAMPLING
from ticketproof.backends.server.client import Client, Failure
from ticketproof.backends.server.endpoint import POLL_SECONDS, READY_SECONDS, is_loading
from ticketproof.backends.store import fingerprint, locked_models, obtain
from ticketproof.errors import TicketproofError
from ticketproof.files import digest
from ticketproof.settings import Settings
from ticketproof.text import printable

CONTEXT = 8192  # tokens for each request in flight
# llama-server takes any option from the environment, even a remote host. Only these pass.
_TUNABLE = ("LLAMA_ARG_CTX_SIZE", "LLAMA_ARG_N_GPU_LAYERS", "LLAMA_ARG_THREADS")
# Set there too, since a build skips a variable that it does not know but stops on a flag.
_OPTIONS = {
    "LLAMA_ARG_CACHE_RAM": "0",
    "LLAMA_ARG_ENDPOINT_SLOTS": "0",
    "LLAMA_ARG_JINJA": "1",
    "LLAMA_ARG_REASONING": "off",
    "LLAMA_ARG_UI": "0",
}
_SHARD = re.compile(r"-\d{5}-of-(\d{5})(?=\.gguf$)")

_LOG_LINES = 8


class LlamaCpp:
    def __init__(self, settings: Settings) -> None:
        self._program = find_program()
        self._slots, self._request = settings.concurrency, settings.request
        self._options = {"LLAMA_ARG_CTX_SIZE": str(CONTEXT * self._slots), **_OPTIONS}
        self._options |= {name: os.environ[name] for name in _TUNABLE if os.environ.get(name)}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("LLAMA_")}
        self.environment = inherited | self._options
        self._wanted = settings.device.lower()
        self._devices = self._choose_devices(self._wanted)
        self._name, self._files = gguf_files(settings.model)

    def command(self) -> list[str]:
        device = [] if self._wanted == "auto" else ["--device", next(iter(self._devices), "none")]
        model = ["--model", str(self._files[0]), "--parallel", str(self._slots)]
        return [self._program, *model, *device, "--no-context-shift", "--offline"]

    def identity(self) -> Identity:
        version = re.search(r"version: (.*)", self._run("--version"))
        details = {
            "device": ", ".join(f"{k} ({v})" for k, v in self._devices.items()) or "cpu",
            "machine": platform.machine(),
            "server": f"llama.cpp {version[1].strip() if version else ''}".strip(),
            "program": fingerprint(Path(self._program)),
            "weights": digest([fingerprint(file) for file in self._files]),
            "slots": self._slots,
            "options": self._options,
            "request": self._request,
            **SAMPLING,
        }
        return Identity(f"{self._name}@llama.cpp", details)

    def _choose_devices(self, wanted: str) -> dict[str, str]:
        """llama.cpp's GPUs by name, such as CUDA0; none means the CPU."""
        if wanted == "cpu":
            return {}
        listing = re.findall(r"^ +(\w+): (.*) \(\d+ MiB", self._run("--list-devices"), re.MULTILINE)
        gpus = {name: description for name, description in listing if name != "BLAS"}
        if wanted == "auto":
            return gpus
        spellings = {"cuda": ["cuda0"], "mps": ["mtl0", "metal"]}.get(wanted, [wanted])
        for name, description in gpus.items():
            if name.lower() in (spelling.replace(":", "") for spelling in spellings):
                return {name: description}
        raise TicketproofError(
            f"{self._program} has no device {wanted!r}; it has {', '.join(['cpu', *gpus])}"
        )

    def _run(self, flag: str) -> str:
        try:
            result = subprocess.run(
                [self._program, flag], env=self.environment, capture_output=True, timeout=60
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise TicketproofError(f"cannot run {self._program}: {error}") from None
        output = (result.stdout + result.stderr).decode(errors="replace")
        if result.returncode:
            cause = printable(output.strip()[-500:], keep="\n")
            raise TicketproofError(f"{self._program} {flag} failed: {cause}")
        return output


def find_program() -> str:
    if program := shutil.which("llama-server"):
        return program
    raise TicketproofError(
        "llama-server is not on PATH. Install llama.cpp, with "
        "`micromamba install -c conda-forge llama.cpp` or `brew install llama.cpp`"
    )


def model_name(file_name: str) -> str:
    return _SHARD.sub("", file_name)[: -len(".gguf")]


def gguf_files(model: str | None) -> tuple[str, list[Path]]:
    """A GGUF's name and files, the first shard first."""
    locked = {m.name: m.repository for m in locked_models().values() if m.kind == "gguf"}
    if model and model.lower() in map(str.lower, [*locked, *locked.values()]):
        obtained = obtain(model)
        return obtained.name, sorted(obtained.files)
    if not model or not model.lower().endswith(".gguf"):
        raise TicketproofError(
            f"llama.cpp needs a GGUF model{f', not {model!r}' if model else ''}: "
            f"give a .gguf file, or {' or '.join(locked)}"
        )
    path = Path(model).expanduser().absolute()
    files = [path]
    if shard := _SHARD.search(path.name):
        names = (f"-{index + 1:05}-of-{shard[1]}" for index in range(int(shard[1])))
        files = [path.with_name(_SHARD.sub(name, path.name)) for name in names] or files
    for file in files:
        try:
            with file.open("rb") as weights:
                if weights.read(4) != b"GGUF":
                    raise TicketproofError(f"{file}: not a GGUF file")
        except OSError as error:
            raise TicketproofError(f"{file}: {error.strerror}") from None
    return model_name(path.name), files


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

    def log_tail(self) -> str:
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
    raise TicketproofError(address.log_tail())
