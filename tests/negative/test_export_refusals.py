"""What `init` and `classify` refuse: with the cause, exit status 2, and nothing written."""

import sys
from pathlib import Path

import pytest
from filelock import FileLock
from helpers.exports import desk_fixture  # noqa: F401

GOOD = "Text,Label\nmy parcel is late,a\nwrong invoice,b\n"


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("name", "content", "options", "cause"),
    [
        ("a.csv", "", [], "a.csv: holds no rows"),
        ("a.csv", "Text,Label\n", [], "needs two labelled tickets"),
        (
            "a.csv",
            "Title\n\nTexts;Kind\na;b\nc;d\n",
            [],
            'mean "Texts"? The columns are "Texts", "Kind"',
        ),
        ("a.csv", "Text,Label\na,\nb,\n", [], '"Label" is empty in every row'),
        ("a.csv", "Text,Label\nsame,a\nSAME!,b\n", [], "all tickets say the same"),
        ("a.csv", GOOD + "late, again,a\n", [], "a.csv:4: 3 cells under a header of 2"),
        ("a.csv", GOOD + '"open,a\nnext,b\n', [], "a.csv:4: a quote is not closed"),
        ("a.csv", GOOD.encode() + b"caf\xe9,a\n", ["--encoding", "utf-8"], "a.csv:4: not utf-8"),
        ("a.csv", bytes(range(256)) * 4, [], "not utf-8; save the file as UTF-8, or name"),
        ("a.csv", GOOD, ["--encoding", "zip"], "unknown encoding"),
        ("a.csv", GOOD, ["--text", "label"], "would show the answer"),
        ("a.csv", GOOD, ["--label", "LABEL"], "already given as --label"),
        ("a.csv", GOOD, ["--id", "Key"], 'no column "Key"'),
        ("a.xlsx", b"PK\x03\x04 cut short", [], "not a workbook"),
        ("a.json", "[1]", [], "item 1 of the array is not an object"),
        ("a.json", "[" * 100_000, [], "nested more than 64 levels"),
        ("a.jsonl", '{"Text": "a", "Label": "b"}\n{"Text"\n', [], "a.jsonl:2: not valid JSON"),
        ("a.jsonl", '{"Text": "a", "Label": {"b": 1}}\n' * 2, [], "a path in it (Label.b)"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_init_refuses(desk, name, content, options, cause):
    assert cause in desk.init(content, *options, name=name, status=2)
    assert list(Path().iterdir()) == [Path(name)]


def test_a_cell_over_the_limit(desk):
    assert "export.csv:4: a cell is longer" in desk.init(GOOD + "x" * 10_000_001, status=2)


def test_a_schema_whose_field_has_no_column(desk):
    Path("s.json").write_text('{"properties": {"Label": {}, "sum": {}}, "required": ["sum"]}')
    assert 'requires ["sum"]' in desk.init(GOOD, "--schema", "s.json", status=2)


def test_a_suite_is_never_overwritten(desk):
    desk.init(GOOD)
    before = files()
    assert "never overwritten" in desk.init(GOOD, "--test-share", "0.5", status=2)
    assert files() == before


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["export.csv", "-o", "export.csv"], "is the input"),
        (["export.csv", "-o", "suite/../export.csv"], "is the input"),
        (["export.csv", "-o", "link.csv"], "is the input"),
        (["-", "-o", "export.csv"], "is the input"),
        (["export.csv", "-o", "suite/dev.jsonl"], "part of the suite"),
        (["export.csv", "-o", "out.xlsx"], ".csv or .jsonl"),
        (["export.csv", "-o", "out.csv", "--text", "Body"], 'columns are "Text", "Label"'),
        (["export.csv", "-o", "out.csv", "--mode", "psychic"], "unknown mode"),
        (["missing.csv", "-o", "out.csv"], "missing.csv: No such file"),
        (["ragged.csv", "-o", "out.csv"], "ragged.csv:4"),
    ],
)
def test_classify_refuses(desk, monkeypatch, arguments, cause):
    desk.init(GOOD)
    Path("link.csv").hardlink_to("export.csv")
    Path("ragged.csv").write_text(GOOD + "a,b,c\n")
    before = files()
    with Path("export.csv").open() as redirected:
        monkeypatch.setattr(sys, "stdin", redirected)
        assert cause in desk("classify", "suite", "--mode", "majority", *arguments, status=2)
    assert files() == before


def test_two_runs_cannot_write_one_output(desk):
    desk.init(GOOD)
    with FileLock("out.csv.lock"):
        arguments = ["suite", "export.csv", "-o", "out.csv", "--mode", "majority"]
        assert "another run" in desk("classify", *arguments, status=2)
