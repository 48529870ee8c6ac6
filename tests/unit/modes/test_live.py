"""`fitted` beyond clean tickets, and the commands around it, on an encoder with random weights."""

import json
import random
from pathlib import Path

import pytest
from helpers.exports import as_csv, desk_fixture, read_csv, read_jsonl  # noqa: F401
from helpers.learning import TOPIC, Workshop, ready, save_encoder, topic_rows, values

from ticketproof import Classifier, TicketproofError
from ticketproof.modes.fitted.encoders import Encoder

WORDS = ["invoice", "parcel", "printer", "password", "warranty", "voucher", "router"]
FILLERS = ["hello", "please", "again", "today", "there", "thanks", "really", "now", "help"]
STRANGE = ["zebra quartz jukebox", "0192 8374 6565", "xylophone?!"]


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def shop(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr("ticketproof.modes.fitted.encoders.obtain", lambda name: encoder)
    return Workshop(tmp_path)


def rows(count, seed=0):
    draw = random.Random(seed)
    words = (WORDS * count)[:count]
    return [(f"my {w} {w} {' '.join(draw.sample(FILLERS, 3))}", {"topic": w}) for w in words]


@pytest.mark.parametrize("null", [[], [None]])
def test_a_ticket_unlike_any_in_dev_is_for_review_and_null_if_allowed(shop, null):
    with Classifier(shop.suite({"topic": {"enum": WORDS + null}}, rows(280))) as classifier:
        usual = classifier.classify_many(text for text, _ in rows(42, seed=1))
        strange = classifier.classify_many(STRANGE)
    assert [p.fields for p in usual] == [label for _, label in rows(42)]
    assert sum(p.needs_review for p in usual) < 12
    assert all(p.needs_review and p.unfamiliar for p in strange)
    assert all((p.fields["topic"] is None) == bool(null) for p in strange)


def test_live_tickets_set_the_threshold_and_are_not_learned_from(shop, desk):
    suite = shop.suite({"topic": {"enum": WORDS}}, rows(280))
    live = [[f"so, {text}", WORDS[n % 3]] for n, (text, _) in enumerate(rows(140, seed=2))]
    texts, before = [text for text, _ in rows(14, seed=1)], ready("fitted", suite)
    Path("live.csv").write_text(as_csv([["text", "topic"], *live]))
    desk("add", suite.folder, "live.csv", "--to", "calibration")
    then, now = (mode.answer(texts) for mode in (before, ready("fitted", suite)))
    assert [a.raw for a in then] == [a.raw for a in now]
    assert not all(a.confidence.needs_review for a in then)
    assert all(a.confidence.needs_review for a in now)


def test_classify_says_when_its_traffic_has_drifted(shop, desk):
    suite = shop.suite({"topic": {"enum": WORDS}}, rows(280))
    for extra in (0, 10):
        texts = [text for text, _ in rows(60, seed=1)] + STRANGE * extra
        Path("new.csv").write_text(as_csv([["text"], *zip(texts)]))
        assert ("drifted" in desk("classify", suite.folder, "new.csv", "-o", "o.csv")) == bool(
            extra
        )


def test_a_quoted_reply_does_not_decide(shop):
    quote = "\n\nOn Mon, 4 Mar, Support wrote:\n> it is about my parcel parcel parcel"
    mode, texts = ready("fitted", shop.suite(TOPIC, topic_rows(60))), dict(topic_rows(6, seed=1))
    assert [a.raw for a in mode.answer([t + quote for t in texts])] == [
        a.raw for a in mode.answer([*texts])
    ]


def test_values_that_dev_takes_from_signatures_are_still_read(shop):
    signed = [
        (f"{text}\n\nRegards,\nAnn\nFirm{n}x", {"firm": f"Firm{n}x"})
        for n, (text, _) in enumerate(rows(44))
    ]
    mode = ready("fitted", shop.suite({"firm": {"type": "string"}}, signed[:40]))
    assert values(mode, signed[40:]) == [label for _, label in signed[40:]]


@pytest.mark.parametrize("bound", [{}, {"maxLength": 14}])
def test_an_order_number_is_whole_or_for_review(shop, bound):
    dev = [
        (f"order CK-{n}7 {text}", {"order": f"CK-{n}7"}) for n, (text, _) in enumerate(rows(140))
    ]
    with Classifier(shop.suite({"order": {"type": "string", **bound}}, dev)) as classifier:
        found = classifier.classify(f"order CK-1234567890-ABCDEF {rows(1)[0][0]}")
    assert found.needs_review if bound else found.fields == {"order": "CK-1234567890-ABCDEF"}


def test_dates_are_read_and_an_ambiguous_one_is_for_review(shop):
    dev = [
        (f"{t} on {13 + n % 15}/3/{1900 + n}", {"day": f"{1900 + n}-03-{13 + n % 15}"})
        for n, (t, _) in enumerate(rows(140))
    ]
    with Classifier(shop.suite({"day": {"type": "string", "format": "date"}}, dev)) as classifier:
        spelled, unsure = classifier.classify_many(
            f"{rows(1)[0][0]} on {d}" for d in ("5 May 2031", "4/3/1950")
        )
    assert spelled.fields == {"day": "2031-05-05"} and unsure.needs_review


def test_tags_are_learned_one_by_one(shop):
    draw, field = random.Random(0), {"type": "array", "items": {"enum": WORDS}, "uniqueItems": True}
    sets = [draw.sample(WORDS, draw.randrange(3)) for _ in range(150)]
    dev = [(" ".join([*tags, *draw.sample(FILLERS, 2)]), {"tags": tags}) for tags in sets]
    asked = [("router parcel voucher please", None), ("hello there", None)]
    mode = ready("fitted", shop.suite({"tags": field}, dev))
    assert values(mode, asked) == [{"tags": ["parcel", "router", "voucher"]}, {"tags": []}]
    mode = ready("fitted", shop.suite({"tags": field | {"maxItems": 2}}, dev))
    assert len(values(mode, asked)[0]["tags"]) == 2


def test_with_no_dev_labels_are_known_by_name(shop):
    with Classifier(shop.suite({"topic": {"enum": WORDS}}, [])) as classifier:
        found = classifier.classify_many(f"my {word}" for word in WORDS)
    assert [(p.fields["topic"], p.needs_review) for p in found] == [(w, True) for w in WORDS]


@pytest.mark.parametrize("mode", [None, "fitted"])
def test_a_suite_that_has_lost_its_dev_is_an_error(desk, mode):
    desk.example()
    Path("suite/dev.jsonl").unlink()
    with pytest.raises(TicketproofError, match=r"dev\.jsonl"):
        Classifier("suite", mode)


def test_tfidf_learns_every_listed_label(shop):
    names = [f"{n * 7919:x}q" for n in range(600)]
    dev = [(f"{name} {name}", {"code": name}) for name in names]
    assert values(ready("tfidf", shop.suite({"code": {"enum": names}}, dev)), dev) == [
        e for _, e in dev
    ]


@pytest.mark.parametrize(
    ("mode", "size"), [("fitted", 140), ("fitted", 0), ("tfidf", 28), ("majority", 7)]
)
def test_an_export_answers_as_its_suite_and_holds_no_ticket(shop, desk, mode, size):
    dev = [
        (f"{text} Qzxwv{n}", label | {"who": f"Qzxwv{n}"})
        for n, (text, label) in enumerate(rows(size))
    ]
    reads = {"who": {"type": "string"}} if size == 140 else {}
    suite = shop.suite(
        {"topic": {"enum": WORDS}} | reads,
        [(t, e if reads else {"topic": e["topic"]}) for t, e in dev],
    )
    texts = [f"{text} Ab{n}" for n, (text, _) in enumerate(rows(9, seed=1))] + STRANGE
    measured = Classifier(suite, mode).classify_many(texts)
    desk("export", suite.folder, "-o", "shipped", "--mode", mode)
    suite.folder.rename("elsewhere")
    assert Classifier.load("shipped").classify_many(texts) == measured
    assert not any(b"zxwv" in path.read_bytes() for path in Path("shipped").iterdir())
    Path("new.csv").write_text(as_csv([["text"], *zip(texts)]))
    desk("classify", "shipped", "new.csv", "-o", "out.jsonl")
    assert [row["topic"] for row in read_jsonl("out.jsonl")] == [
        p.fields["topic"] for p in measured
    ]


def test_an_export_is_checked_and_replaces_only_an_export(shop, desk):
    arguments = [shop.suite(TOPIC, topic_rows(9)).folder, "--mode=tfidf", "-o"]
    assert "holds something else" in desk("export", *arguments, ".", status=2)
    for _ in range(2):
        desk("export", *arguments, "shipped")
    model, manifest = Path("shipped/model.safetensors"), Path("shipped/classifier.json")
    model.write_bytes(model.read_bytes()[:-4] + b"oops")
    with pytest.raises(TicketproofError, match="missing or damaged"):
        Classifier.load("shipped")
    manifest.write_text('{"format": 2}')
    with pytest.raises(TicketproofError, match="newer ticketproof"):
        Classifier.load("shipped")


def test_add_takes_a_reviewed_output_and_keeps_test_tickets_out(desk):
    desk.example()
    tested, dev = (
        read_jsonl("suite/test.jsonl")[0]["text"],
        Path("suite/dev.jsonl").read_text("utf-8"),
    )
    texts = ["A new one.", tested.upper(), "a new  one.", "Another."]
    Path("new.csv").write_text(
        as_csv([["Subject", "Description"], *(("", t) for t in texts)]), "utf-8"
    )
    desk("classify", "suite", "new.csv", "-o", "out.csv", "--mode", "majority")
    reviewed = read_csv("out.csv")
    reviewed[1][2], reviewed[4][2] = "delivery ", "No such label"
    Path("out.csv").write_text(as_csv(reviewed), "utf-8")
    output = desk("add", "suite", "out.csv")
    assert (
        "1 already in test" in output
        and "Added 1 ticket " in output
        and "Rows left out: 1" in output
    )
    assert Path("suite/dev.jsonl").read_text("utf-8").startswith(dev)
    assert read_jsonl("suite/dev.jsonl")[-1]["expected"]["Category"] == "Delivery"
    assert "Added 0 tickets" in desk("add", "suite", "out.csv")


def test_add_does_not_guess_which_of_two_columns_was_reviewed(desk):
    desk.example()
    header = ["Subject", "Description", "Category", "predicted_Category", "Priority"]
    Path("out.csv").write_text(as_csv([header, ["a", "b", "Billing", "Delivery", "High"]]))
    assert "has both Category and predicted_Category" in desk("add", "suite", "out.csv", status=2)
    desk("add", "suite", "out.csv", "--label=predicted_Category", "--label=Priority")
    assert read_jsonl("suite/dev.jsonl")[-1]["expected"]["Category"] == "Delivery"


def test_audit_finds_wrong_labels_and_copies(shop, desk):
    dev = rows(140)
    for place in (3, 50):
        dev[place] = dev[place][0], {"topic": "router"}
    suite = shop.suite({"topic": {"enum": WORDS}}, dev, [dev[9]])
    found = json.loads(desk("audit", suite.folder, "--json"))
    first = {(s["id"], s["label"], s["suggested"]) for s in found["suspect_labels"][:2]}
    assert first == {("3", "router", "password"), ("50", "router", "parcel")}
    assert {"split": "test", "id": "0"} in found["copies"][0]["tickets"]


def test_a_refit_reads_only_the_new_tickets(shop, monkeypatch):
    monkeypatch.setattr("ticketproof.modes.fitted.heads.MAX_KEYWORD_WORK", 0)
    ready("fitted", shop.suite(TOPIC, dev := topic_rows(30)))
    read, encode = [], Encoder.encode
    monkeypatch.setattr(
        Encoder,
        "encode",
        lambda self, texts, words: read.extend(texts) or encode(self, texts, words),
    )
    ready("fitted", shop.suite(TOPIC, [*dev, ("it is about my new parcel", dev[1][1])]))
    assert read == ["it is about my new parcel"]
