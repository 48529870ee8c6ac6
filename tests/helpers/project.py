"""A user's repository with a small suite, in which pytest runs against a scripted backend."""

import contextlib
import io
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

SCHEMA = {
    "type": "object",
    "properties": {"topic": {"enum": ["a", "b"]}},
    "required": ["topic"],
    "additionalProperties": False,
}
TEST_FILE = """\
import pytest

@pytest.mark.ticket_suite("../triage", modes=["constrained"])
def test_ticket(ticket_case):
    ticket_case.check()
"""
A, B = '{"topic":"a"}', '{"topic":"b"}'
ENVIRONMENT = {"PYTHONPATH": str(Path(__file__).parents[1])}
_ADDOPTS = "--disable-plugin-autoload -p ticketproof -p xdist -p syrupy"
_ADDOPTS += " --assert=plain -p no:unraisableexception -p no:faulthandler"  # for speed


@dataclass
class Result:
    status: int
    output: str
    calls: list[dict]

    def events(self, event):
        return [call for call in self.calls if call["event"] == event]

    @property
    def batches(self):
        return [call["texts"] for call in self.events("answer")]


class Project:
    """Tickets t0, t1, ... read "text 0", "text 1", ... and are labelled a, b, a, ..."""

    def __init__(self, folder, tickets=5, scripted=True):
        self.folder = folder
        self.baseline = folder / "tests/__snapshots__/triage.test.constrained.scripted.ticket-ambr"
        self.write(
            "pytest.ini", f"[pytest]\naddopts = {_ADDOPTS}{' -p helpers.scripted' * scripted}\n"
        )
        self.write("tests/test_triage.py", TEST_FILE)
        self.write("triage/schema.json", json.dumps(SCHEMA))
        self.tickets = [
            {"id": f"t{n}", "text": f"text {n}", "expected": {"topic": "ab"[n % 2]}}
            for n in range(tickets)
        ]
        self.save_tickets()
        self.script()

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def configure(self, line):
        self.write("pytest.ini", f"{(self.folder / 'pytest.ini').read_text()}{line}\n")

    def save_tickets(self):
        self.write("triage/test.jsonl", "".join(json.dumps(t) + "\n" for t in self.tickets))

    def script(self, answers=None, **rest):
        """`answers` maps a ticket's number to its raw text, or to a word like RAISE."""
        by_text = {f"text {number}": raw for number, raw in (answers or {}).items()}
        self.write("script.json", json.dumps({"answers": by_text, **rest}))

    def pytest(self, *arguments):
        """In this process. pytester would also unload what the run imports, which numpy resents."""
        output, path, loaded = io.StringIO(), list(sys.path), set(sys.modules)
        with (
            contextlib.chdir(self.folder),
            contextlib.redirect_stdout(output),
            contextlib.redirect_stderr(output),
        ):
            status = pytest.main(["--capture=no", *map(str, arguments)])
        sys.path[:] = path
        for name in sys.modules.keys() - loaded:
            if str(self.folder) in str(getattr(sys.modules[name], "__file__", "")):
                del sys.modules[name]
        return self._result(status, output.getvalue())

    def spawn(self, *arguments, **environment):
        done = subprocess.run(
            [sys.executable, "-m", "pytest", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | ENVIRONMENT | environment,
            capture_output=True,
            text=True,
            timeout=1800,
        )
        return self._result(done.returncode, done.stdout + done.stderr)

    def git(self, *arguments):
        author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *author, *arguments], cwd=self.folder, check=True)

    @property
    def summary(self):
        return json.loads((self.folder / "reports/summary.json").read_text())

    @property
    def counts(self):
        [run] = self.summary["runs"]
        return run["counts"] | {"total": run["total"]}

    @property
    def rows(self):
        return _read_lines(self.folder / "reports/answers.jsonl")

    def _result(self, status, output):
        calls = _read_lines(log) if (log := self.folder / "calls.jsonl").exists() else []
        log.unlink(missing_ok=True)
        return Result(int(status), output, calls)


def _read_lines(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]
