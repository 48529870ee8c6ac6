"""The contract that `init` infers, and what it writes and says."""

import io
import json
import sys
from collections import Counter
from pathlib import Path

import pytest
from helpers.exports import as_csv, desk_fixture, tickets_of  # noqa: F401

from ticketproof.data.labels import Spelling, infer_labels
from ticketproof.suite import load_suite

INTEGER, NUMBER = {"type": "integer"}, {"type": "number"}
DATE = {"type": "string", "format": "date"}


def export(*labels, header=("Text", "Label")):
    rows = [[label] if isinstance(label, str) else label for label in labels]
    return as_csv([header, *([chr(0x4E00 + i) * 6, *row] for i, row in enumerate(rows))])


@pytest.mark.parametrize(
    ("cells", "schema", "values"),
    [
        (["b", "a", "B", "b.", "ｂ"], {"enum": ["a", "b"]}, ["b", "a", "b", "b", "b"]),
        (["LOW", "Low", "High"], {"enum": ["High", "Low"]}, ["Low", "Low", "High"]),
        (["C", "C++", "C#"], {"enum": ["C", "C#", "C++"]}, ["C", "C++", "C#"]),
        (["None", "a", ""], {"enum": ["None", "a", None]}, ["None", "a", None]),
        (["TRUE", "no"], {"type": "boolean"}, [True, False]),
        (["yes", "n/a"], {"type": ["boolean", "null"]}, [True, None]),
        (["12", "12.0", "1.2E+01", "１２", "-3"], INTEGER, [12, 12, 12, 12, -3]),
        (["0", ""], {"type": ["integer", "null"]}, [0, None]),
        (["1", "2"] * 3, {"type": "integer", "enum": [1, 2]}, [1, 2] * 3),
        (["007", "12", "13", "14"], {"enum": ["007", "12", "13", "14"]}, ["007", "12", "13", "14"]),
        (["1,234.5", "1,234", "$7", "(2)"], NUMBER, [1234.5, 1234, 7, -2]),
        (["1.234,5", "1,234", "7 €", "1\xa0200"], NUMBER, [1234.5, 1.234, 7, 1200]),
        (["0.125", "1.250"], NUMBER, [0.125, 1.25]),
        (["2,25,000", "1,500", "80"], INTEGER, [225000, 1500, 80]),
        (["3.1", "3.10", "3.9"], {"enum": ["3.1", "3.10", "3.9"]}, ["3.1", "3.10", "3.9"]),
        (["22.04", "22.10"] * 3, {"enum": ["22.04", "22.10"]}, ["22.04", "22.10"] * 3),
        (["1.0", "2.0"] * 3, {"type": "integer", "enum": [1, 2]}, [1, 2] * 3),
        (["+44", "44"], {"enum": ["+44", "44"]}, ["+44", "44"]),
        (["2026-03-04", "25 Mar 2026"], DATE, ["2026-03-04", "2026-03-25"]),
        (["12345678901234567890"], INTEGER, [12345678901234567890]),
    ],
)
def test_a_column_gives_its_schema_and_values(cells, schema, values):
    labels = infer_labels(Counter(cells), Spelling(), quoted=False)
    assert labels.schema == schema
    assert json.dumps([labels.values[cell] for cell in cells]) == json.dumps(values)


def test_names_quoted_from_the_tickets_are_open_and_categories_are_not():
    cells = Counter({f"name {i}": 1 + i % 2 * 3 for i in range(40)})
    assert infer_labels(cells, Spelling(), quoted=True).schema == {"type": "string"}
    assert len(infer_labels(cells, Spelling(), quoted=False).schema["enum"]) == 40


def test_the_example_becomes_a_suite_and_a_test_file(desk):
    output = desk.example()
    suite = load_suite("suite")
    assert suite.options.text_columns == ("Subject", "Description")
    assert suite.contract.values("Category") == ["Billing", "Delivery", "Technical"]
    assert (len(suite.read("dev")), len(suite.read("test"))) == (30, 9)
    assert 'ticket_suite("suite", modes=["fitted", "tfidf"])' in Path("test_suite.py").read_text()
    for finding in ('"HIGH" -> "High"', "near-duplicates: 2 tickets", "no label", "(line 39)"):
        assert finding in output


def test_what_is_left_out_or_doubtful_is_reported(desk):
    rows = ["1,one thing,a", "2,,a", ",another,a", "1,a third,a", "5,one thing,b", "6,more,a"]
    output = desk.init("\n".join(["Id,Text,Label", *rows]), "--id", "Id")
    assert [ticket["id"] for ticket in tickets_of()] == ["1", "5", "6"]
    for finding in ("no text (line 3)", "no id (line 4)", "earlier row (line 5)", "Too rare"):
        assert finding in output
    assert "The same text with different labels: 1 and 5" in output


def test_a_word_among_numbers_is_reported(desk):
    output = desk.init(export("10", "25.5", "31", "about 40"))
    assert "Label is not a number (line 5)" in output


def test_numbers_read_as_words_are_reported(desk):
    assert 'because of "other"' in desk.init(export(*["404", "500", "other"] * 3))


@pytest.mark.parametrize(("options", "count"), [((), 2), (["--keep-unlabelled"], 3)])
def test_a_row_without_a_category_is_null_only_when_asked(desk, options, count):
    desk.init(export("a", "b", ""), *options)
    assert len(tickets_of()) == count
    assert load_suite("suite").contract.fits({"Label": None}) == bool(options)


def test_an_empty_amount_is_null(desk):
    desk.init(export("5", "70", ""))
    assert [ticket["expected"]["Label"] for ticket in tickets_of()] == [5, 70, None]


@pytest.mark.parametrize(("mark", "value"), [(".", 1234), (",", 1.234)])
def test_an_ambiguous_number_needs_its_decimal_mark(desk, mark, value):
    assert 'export.csv:3: Label: "1,234" may be' in desk.init(export("5", "1,234"), status=2)
    desk.init(export("5", "1,234"), "--decimal", mark)
    assert tickets_of()[1]["expected"] == {"Label": value}


def test_a_given_contract_is_kept_and_judges_the_rows(desk):
    properties = {
        "label": {"enum": ["refund", "7", "unseen"]},
        "sum": {"type": ["integer", "null"], "maximum": 99},
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    schema = {"type": "object", "properties": properties, "required": ["label", "sum"]}
    Path("given.json").write_text(json.dumps(schema))
    rows = [("REFUND", "5.0", '["x"]'), ("7", "", ""), ("other", "1", ""), ("7", "100", "")]
    Path("in.csv").write_text(export(*rows, header=("Text", "Label", "Sum", "Tags")), "utf-8")
    output = desk("init", "suite", "--from", "in.csv", "--text", "Text", "--schema", "given.json")
    assert load_suite("suite").contract.schema == schema
    assert [ticket["expected"] for ticket in tickets_of()] == [
        {"label": "refund", "sum": 5, "tags": ["x"]},
        {"label": "7", "sum": None},
    ]
    assert '"other" is not one of' in output
    assert "maximum of 99 (line 5)" in output


def test_a_label_cannot_command_the_terminal(desk):
    assert "\x1b" not in desk.init(export("\x1b[2Ja", "b"))


def test_an_edited_test_file_is_kept(desk):
    Path("test_suite.py").write_text("# mine")
    assert "Kept test_suite.py" in desk.init(export("a", "b"))
    assert Path("test_suite.py").read_text() == "# mine"


def test_a_label_is_printed_on_an_ascii_terminal(desk, monkeypatch):
    terminal = io.BytesIO()
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(terminal, "ascii", write_through=True))
    desk.init(export("Café", "Tea"))
    assert rb'"Caf\xe9"' in terminal.getvalue()
