"""Running `init` and `classify` in a scratch folder, as a user would."""

import csv
import io
import json
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from ticketproof.cli import main

EXAMPLE = Path(__file__).parents[2] / "docs" / "example"
COLUMNS = ["--text", "Subject", "--text", "Description", "--label", "Category"]
COLUMNS += ["--label", "Priority"]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read_csv(path, **dialect):
    with Path(path).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file, **dialect))


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").splitlines()]


def tickets_of(suite="suite"):
    rows = [*read_jsonl(f"{suite}/dev.jsonl"), *read_jsonl(f"{suite}/test.jsonl")]
    return sorted(rows, key=lambda row: row["id"])


@dataclass
class Desk:
    monkeypatch: pytest.MonkeyPatch
    capsys: pytest.CaptureFixture

    def __call__(self, *arguments, status=0):
        """Run the command, check its exit status and return all that it printed."""
        self.monkeypatch.setattr(sys, "argv", ["ticketproof", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output = "".join(self.capsys.readouterr())
        assert (stop.value.code or 0) == status, output
        return output

    def init(self, content, *options, name="export.csv", status=0):
        """Make `suite` from a file with the columns Text and Label."""
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        columns = ["--text", "Text", "--label", "Label"]
        return self("init", "suite", "--from", name, *columns, *options, status=status)

    def example(self):
        return self("init", "suite", "--from", EXAMPLE / "export.csv", *COLUMNS, "--id", "Id")


@pytest.fixture(name="desk")
def desk_fixture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    return Desk(monkeypatch, capsys)
