"""A pytest plugin (`-p helpers.scripted`) that swaps the local backend for a scripted one.

The script is `script.json` in the current folder, so that it reaches xdist workers too.
"""

import json
import os
import signal
from pathlib import Path

import pytest

from ticketproof.answer import Answer
from ticketproof.backends import Identity
from ticketproof.errors import TicketproofError
from ticketproof.modes.generate import Constrained


def log(event, **facts):
    worker = os.environ.get("PYTEST_XDIST_WORKER")
    with Path("calls.jsonl").open("a") as file:
        file.write(json.dumps({"event": event, "worker": worker, **facts}) + "\n")


class ScriptedBackend:
    def __init__(self, settings):
        self.script = json.loads(Path("script.json").read_text())
        self.dtype = settings.dtype.replace("auto", "bfloat16")
        self.model = settings.model or "scripted"

    def identity(self):
        log("identity", threads=os.environ.get("OMP_NUM_THREADS"))
        self._refuse("identity")
        details = {"device": "abacus", "dtype": self.dtype, "weights": "w1"}
        details |= self.script.get("details", {})
        return Identity(self.model, details, self.script.get("repeatable", True))

    def batch_size(self):
        return self.script.get("batch", 2)

    def check(self, sample):
        return self.script.get("warnings", [])

    def prepare(self, sample):
        log("prepare", gpus=os.environ.get("CUDA_VISIBLE_DEVICES"))
        self._refuse("prepare")

    def answer(self, requests):
        log("answer", texts=[request.text for request in requests])
        return [self._answer(request.text) for request in requests]

    def is_tie(self, request, answers, recorded_dtype):
        text = request.text
        log("tie", text=text)
        return text in self.script.get("ties", [])

    def close(self):
        log("close")

    def _answer(self, text):
        match self.script.get("answers", {}).get(text, '{"topic":"a"}'):
            case "RAISE":
                raise RuntimeError("the abacus broke")
            case "ERROR":
                return Answer.failed("timed out")
            case "CUT":
                return Answer('{"topic":"a"}', "length")
            case "INTERRUPT":
                raise KeyboardInterrupt
            case "DIE" if not Path("died").exists():
                Path("died").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            case "DIE":
                return Answer('{"topic":"a"}', "eos")
            case raw:
                return Answer(raw, "eos")

    def _refuse(self, step):
        if json.loads(Path("script.json").read_text()).get("refuse") == step:
            raise TicketproofError("the model is corrupt")


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr("ticketproof.backends.local.LocalBackend", ScriptedBackend)
    patch.setattr(Constrained, "tie_allowance", lambda *_: 1)
