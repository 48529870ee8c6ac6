"""Sets, loose comparison and F1, as a suite states them."""

import json
import random
import sys

import pytest
from helpers.runs import make_run, write_lines
from sklearn.metrics import f1_score, precision_recall_fscore_support
from sklearn.preprocessing import MultiLabelBinarizer

from ticketproof.errors import TicketproofError
from ticketproof.reporting import read_report
from ticketproof.reporting.folder import write_reports
from ticketproof.reporting.report import Report, findings
from ticketproof.reporting.score import score_file
from ticketproof.reporting.summary import summarize_run
from ticketproof.suite import Contract, load_suite

TAGS = ["card", "fee", "app", "v1.2", "rare"]
SCHEMA = {
    "type": "object",
    "properties": {
        "intent": {"enum": TAGS},
        "tags": {"type": "array", "items": {"enum": TAGS}, "uniqueItems": True},
        "steps": {"type": "array", "items": {"type": "string"}},
        "summary": {"type": "string"},
    },
    "required": ["intent", "tags", "steps", "summary"],
}
LABEL = {"intent": "v1.2", "tags": ["card", "fee"], "steps": ["a", "b"], "summary": "Lost card"}


@pytest.fixture
def score(tmp_path, monkeypatch):
    monkeypatch.setattr("sys.path", sys.path[:])

    def run(changes, options="", label=LABEL):
        (tmp_path / "schema.json").write_text(json.dumps(SCHEMA))
        (tmp_path / "suite.toml").write_text(options)
        write_lines(tmp_path / "test.jsonl", [{"id": 1, "text": "x", "expected": label}])
        rows = [{"id": 1, "mode": "Mine", "raw": LABEL | changes}]
        return score_file(load_suite(tmp_path), write_lines(tmp_path / "made.jsonl", rows))

    return run


def is_exact(report):
    return report.runs[0].rows[0].verdict.exact


def test_a_set_has_no_order_and_a_list_has(score):
    assert is_exact(score({"tags": ["fee", "card"]}))
    assert not is_exact(score({"tags": ["fee"]}))
    assert not is_exact(score({"steps": ["b", "a"]}))


@pytest.mark.parametrize(
    ("rule", "summary", "right"),
    [
        ("exact", "Lost card.", False),
        ("text", " “lost  CARD.” ", True),
        ("text", "Lost, card", False),
        ("none", "anything", True),
        ("none", 5, False),
    ],
)
def test_free_text(score, rule, summary, right):
    assert is_exact(score({"summary": summary}, f'fields.summary.score = "{rule}"')) == right


@pytest.mark.parametrize(
    ("label", "answer"), [("-5", "5"), (".5", "5"), ("50%", "50"), ("1 23", "12 3")]
)
def test_text_keeps_what_is_part_of_a_value(score, label, answer):
    assert not is_exact(
        score({"summary": answer}, 'fields.summary.score = "text"', LABEL | {"summary": label})
    )


def test_two_suites_may_each_have_a_scorer_of_one_name(score, tmp_path):
    for verdict in (True, False):
        (tmp_path / "judge.py").write_text(f"def ok(a, e): return {verdict}")
        assert is_exact(score({}, 'fields.summary.score = "judge:ok"')) == verdict


def test_a_label_need_not_have_a_field_that_is_not_scored(score):
    label = {name: value for name, value in LABEL.items() if name != "summary"}
    report = score({}, 'fields.summary.score = "none"', label)
    assert is_exact(report) and "fields.summary" not in report.runs[0].totals.values


def test_the_users_function_decides_and_its_report_opens_without_it(score, tmp_path):
    (tmp_path / "scorers_one.py").write_text("def starts(a, e): return a.startswith(e)")
    report = score({"summary": "Lost card abroad"}, 'fields.summary.score = "scorers_one:starts"')
    write_reports(report, tmp_path / "reports")
    (tmp_path / "scorers_one.py").unlink()
    assert is_exact(report) and is_exact(read_report(tmp_path / "reports"))


@pytest.mark.parametrize("body", ["1 / 0", "0.4", "exit(0)"])
def test_a_function_with_no_verdict_fails_the_run(score, tmp_path, body):
    name = f"scorers_{len(body)}"
    (tmp_path / f"{name}.py").write_text(f"def odd(a, e): return {body}")
    report = score({}, f'fields.summary.score = "{name}:odd"')
    assert not is_exact(report) and "odd('Lost card', 'Lost card') failed" in report.failed_gates[0]


def test_a_report_from_when_sets_had_an_order_keeps_its_counts(score, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("ticketproof.suite.validator.is_set", lambda options: False)
        write_reports(score({"tags": ["fee", "card"]}), folder := tmp_path / "reports")
    summary = json.loads((folder / "summary.json").read_text())
    del summary["runs"][0]["scoring"]
    (folder / "summary.json").write_text(json.dumps(summary))
    assert not is_exact(read_report(folder))


def test_f1_and_recall_can_be_gated_under_any_modes_name(score):
    gates = "[gates.mine]\nmin.micro_f1.tags = 0.7\nmin.macro_f1.intent = 1\n"
    gates += "min.recall.intent.v1.2 = 1\nmin.recall.tags.fee = 0.5\nmin.recall.tags.rare = 0.5"
    statuses = [gate.status for gate in score({"tags": ["card"]}, gates).gates]
    assert statuses == ["failed", "passed", "passed", "failed", "failed"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ('fields.sumary.score = "text"', "unknown field 'sumary'"),
        ('fields.summary.score = "fuzzy"', "must be exact, text, none or pkg.mod:fn"),
        ('fields.summary.score = "nowhere:fn"', "cannot import nowhere:fn"),
        ("gates.min.recall.intent.cards = 1", "did you mean recall.intent.card"),
        ("gates.min.macro_f1.summary = 1", "unknown metric"),
        ("modes.mine.varies = 1", "varies = true"),
    ],
)
def test_a_bad_setting_is_refused(score, options, cause):
    with pytest.raises(TicketproofError, match=cause):
        score({}, options)


@pytest.mark.parametrize("seed", range(10))
def test_f1_equals_scikit_learns(seed):
    draw = random.Random(seed)

    def drawn(known):
        return LABEL | {"intent": draw.choice(known), "tags": draw.sample(known, draw.randrange(4))}

    truths = [drawn(TAGS[:4]) for _ in range(40)]
    given = [draw.choice([truth, truth, drawn(TAGS[1:]), None]) for truth in truths]
    run = make_run(list(map(json.dumps, given)), contract=Contract(SCHEMA), labels=truths)
    summary = summarize_run(run)
    intents = [[(row or {}).get("intent", "invalid") for row in rows] for rows in (truths, given)]
    tags = [[(row or {}).get("tags", []) for row in rows] for rows in (truths, given)]
    binarizer = MultiLabelBinarizer().fit(tags[0] + tags[1])
    seen = sorted({*intents[0], *intents[1]} - {"invalid"})
    for name, names, tables, labels in [
        ("intent", seen, intents, seen),
        ("tags", binarizer.classes_, list(map(binarizer.transform, tags)), None),
    ]:
        for average in ("macro", "micro"):
            wanted = f1_score(*tables, labels=labels, average=average)
            assert summary[f"{average}_f1"][name] == pytest.approx(wanted)
        scores = precision_recall_fscore_support(*tables, labels=labels, zero_division=0)
        for key, wanted in zip(("precision", "recall", "f1"), scores, strict=False):
            assert [summary["labels"][name][n][key] or 0 for n in names] == pytest.approx(wanted)


def test_a_label_that_is_lost_within_noise_is_named():
    labels = [LABEL] * 20 + [LABEL | {"intent": "rare"}] * 2
    facts = {"contract": Contract(SCHEMA), "labels": labels}
    run = make_run(
        [json.dumps(LABEL)] * 22, baseline=make_run(list(map(json.dumps, labels)), **facts), **facts
    )
    [found] = findings(Report([run], True).sections[0])
    assert "within noise" in found.verdict and found.details[-1].endswith("any more: rare")
