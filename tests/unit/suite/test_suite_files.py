"""A suite's own files, as editors save them and people mistype them."""

import json
import unicodedata

import pytest

from ticketproof import TicketproofError
from ticketproof.suite import load_suite

SCHEMA = '{"type": "object", "properties": {"state": {"enum": ["payé", "dû"]}}}'
LINE = '{"id": "%d", "text": "réglé", "expected": {"state": "payé"}}'
LINES = f"{LINE % 1}\n{LINE % 2}\n"


def read(folder, tickets, schema=SCHEMA):
    (folder / "schema.json").write_text(schema, "utf-8")
    (folder / "test.jsonl").write_bytes(tickets if isinstance(tickets, bytes) else tickets.encode())
    return [(t.id, t.text, t.expected["state"]) for t in load_suite(folder).read("test")]


@pytest.mark.parametrize(
    "saved",
    [
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        LINES.replace("\n", "\r\n \r\n"),
        LINES.replace("\n", "\r"),
        LINES.replace("\n", "\n\ufeff"),
        unicodedata.normalize("NFD", LINES),
    ],
)
def test_the_way_of_saving_changes_nothing(tmp_path, saved):
    assert read(tmp_path, saved) == [("1", "réglé", "payé"), ("2", "réglé", "payé")]


def test_a_label_takes_the_contracts_form_of_its_accent(tmp_path):
    schema = unicodedata.normalize("NFD", SCHEMA)
    assert read(tmp_path, LINES, schema)[0][2] == "paye\u0301"


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (f"```json\n{LINES}```", ":1: .*code fence"),
        (f"{LINES}// done", ":3: .*no comments"),
        (LINES.replace("}}\n", "}},\n"), ":1: .*comma too many"),
        (LINES.replace('"2"', "“2”"), ":2: .*straight double quotes"),
        (f"[{LINE % 1}]", ":1: .*in no array"),
        (json.dumps(json.loads(LINE % 1), indent=2), ":1: .*one whole JSON object"),
        (LINES.encode("cp1252"), ":1: not UTF-8"),
    ],
)
def test_a_slip_is_named(tmp_path, saved, cause):
    with pytest.raises(TicketproofError, match=cause):
        read(tmp_path, saved)
