"""Paths into JSON, tags, dates and kept columns, in the shapes that help desks export."""

import json
from pathlib import Path

import pytest
from helpers.exports import as_csv, desk_fixture, read_jsonl, tickets_of  # noqa: F401

from ticketproof.suite import load_suite

TEXTS = ["Charged twice", "Parcel is lost", "No password mail", "Where is my refund"]
TEAMS = ["Billing", "Delivery", "Login", "Billing"]
SHAPES = {
    "custom_fields[?id==`36`].value": lambda team: {
        "custom_fields": [{"id": 35, "value": None}, {"id": 36, "value": team}]
    },
    "fields.components[0].name": lambda team: {"fields": {"components": [{"name": team}]}},
    "labels[].name": lambda team: {"labels": [{"name": team, "color": "red"}]},
    "group": lambda team: {"group": {"display_value": team, "link": "https://example.com/1"}},
}


def init(desk, content, *options, name="in.csv", status=0):
    Path(name).write_text(content, "utf-8")
    return desk("init", "suite", "--from", name, "--text", "Text", *options, status=status)


def records(path):
    pairs = zip(TEXTS, TEAMS, strict=True)
    return json.dumps([{"Text": text} | SHAPES[path](team) for text, team in pairs])


def table(header, *columns):
    return as_csv([["Text", *header], *zip(TEXTS, *columns, strict=True)])


@pytest.mark.parametrize("path", SHAPES)
def test_a_path_reaches_the_label(desk, path):
    init(desk, records(path), "--label", f"team={path}", name="in.json")
    assert [ticket["expected"]["team"] for ticket in tickets_of()] == TEAMS


@pytest.mark.parametrize("path", ["custom_fields[?id==`36`].value", "labels[].name"])
def test_a_missing_column_lists_the_paths_that_exist(desk, path):
    assert path in init(desk, records(path), "--label", "team", name="in.json", status=2)


TAGS = [["refund", "vip"], ["vip"], [], ["refund"]]
TAGGED = {
    "commas.csv": table(["Tags"], ["vip, refund", "VIP", "", "refund"]),
    "spaces.csv": table(["Tags"], ["refund vip", "vip", "", "refund"]),
    "lists.csv": table(["Tags"], map(str, TAGS)),
    "repeated.csv": table(["Tags"] * 2, ["vip", "vip", "", ""], ["refund", "", "", "refund"]),
    "arrays.json": json.dumps([{"Text": t, "Tags": x} for t, x in zip(TEXTS, TAGS, strict=True)]),
}


@pytest.mark.parametrize("name", TAGGED)
def test_tags_are_one_set_however_they_are_written(desk, name):
    init(desk, TAGGED[name], "--tags", "Tags", name=name)
    assert [ticket["expected"]["Tags"] for ticket in tickets_of()] == TAGS
    assert load_suite("suite").contract.kind("Tags") == "set"


@pytest.mark.parametrize("name", ["commas.csv", "repeated.csv"])
def test_cells_that_look_like_lists_suggest_tags(desk, name):
    assert "--tags" in init(desk, TAGGED[name], "--label", "Tags")


@pytest.mark.parametrize(
    "dates",
    [
        ["2026-02-03", "2026-01-25", "2026-11-01", "2026-03-02"],
        ["03/02/2026", "25/01/2026", "01/11/2026", "02/03/2026"],
        ["2/3/26 9:05 AM", "1/25/26 1:00 PM", "11/1/26 8:00 AM", "3/2/26 11:59 PM"],
        ["03/Feb/26 9:05 AM", "25/Jan/26 1:00 PM", "01/Nov/26 8:00 AM", "02/Mar/26 8:00 AM"],
        ["3 février 2026", "25 janvier 2026", "1 novembre 2026", "2 mars 2026"],
        ["1770076800", "1769299200", "1793491200", "1772409600"],
    ],
)
def test_the_newest_tickets_become_test(desk, dates):
    init(desk, table(["Team", "Day"], TEAMS, dates), "--label", "Team", "--split-by", "Day")
    assert [ticket["text"] for ticket in read_jsonl("suite/test.jsonl")] == [TEXTS[2]]


@pytest.mark.parametrize(("order", "newest"), [("dmy", 0), ("mdy", 1)])
def test_an_ambiguous_date_column_needs_its_order(desk, order, newest):
    content = table(["Team", "Day"], TEAMS, ["01/09/2026", "09/01/2026", *["02/02/2026"] * 2])
    options = ["--label", "Team", "--split-by", "Day"]
    assert 'in.csv:2: Day: "01/09/2026" may be' in init(desk, content, *options, status=2)
    init(desk, content, *options, "--date-order", order)
    assert [ticket["text"] for ticket in read_jsonl("suite/test.jsonl")] == [TEXTS[newest]]


def test_a_second_file_is_test_and_a_kept_column_is_a_slice(desk):
    Path("later.csv").write_text("Via;Team;Text\nchat;billing;Wrong invoice\n")
    content = table(["Team", "Via"], TEAMS, ["mail"] * 4)
    init(desk, content, "--label", "Team", "--keep", "Via", "--test-from", "later.csv")
    suite = load_suite("suite")
    [ticket] = suite.read("test")
    assert (ticket.expected, ticket.columns) == ({"Team": "Billing"}, {"Via": "chat"})
    assert len(suite.read("dev")) == 4


def test_no_test_ticket_reaches_dev_by_way_of_classify_markup_or_a_reply(desk):
    rows = [[f"- {text}", n, TEAMS[n]] for n, text in enumerate(TEXTS)]
    init(desk, as_csv([["Text", "Id", "Team"], *rows]), "--label", "Team", "--id", "Id")
    desk("classify", "suite", "in.csv", "-o", "out.csv", "--mode", "majority")
    assert "Added 0 tickets" in desk("add", "suite", "out.csv", "--label", "Team")
    [tested] = read_jsonl("suite/test.jsonl")
    reply = [["Text", "Id", "Team"], [f"RE: {tested['text']}", tested["id"], "Billing"]]
    Path("later.csv").write_text(as_csv(reply))
    assert "1 whose id is in test" in desk("add", "suite", "later.csv", "--id", "Id")
    with Path("suite/dev.jsonl").open("a") as dev:
        print(json.dumps(tested | {"id": "copy", "text": f"<p>{tested['text']}</p>"}), file=dev)
    assert load_suite("suite").dev_copies == 1


def test_a_field_named_by_a_path_comes_back_from_classify(desk):
    init(desk, records("labels[].name"), "--tags", "labels[].name", name="in.json")
    Path("new.json").write_text(json.dumps([{"Text": "Box was crushed", "labels": []}]))
    desk("classify", "suite", "new.json", "-o", "out.jsonl", "--mode", "tfidf")
    assert "Added 1 ticket" in desk("add", "suite", "out.jsonl", "--keep-unlabelled")


def test_an_export_replaces_only_that_of_its_own_suite(desk):
    init(desk, table(["Team"], TEAMS), "--label", "Team")
    for suite, status in (("suite", 0), ("suite", 0), ("support", 2)):
        output = desk("export", suite, "-o", "shipped", "--mode", "majority", status=status)
    assert "holds the classifier of suite" in output
