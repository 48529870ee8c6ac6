"""The Python API."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice
from typing import Literal

import pytest
from helpers.exports import desk_fixture  # noqa: F401
from helpers.scripted_server import completion, reply, rig_fixture  # noqa: F401
from pydantic import BaseModel

from ticketproof import Classifier, Settings, TicketproofError
from ticketproof.answer import Answer, Confidence
from ticketproof.api import to_prediction
from ticketproof.suite import load_suite


class Triage(BaseModel):
    topic: Literal["billing", "delivery"]
    urgent: bool | None


BILLING, DELIVERY = {"topic": "billing", "urgent": None}, {"topic": "delivery", "urgent": True}
EXAMPLES = [("invoice is wrong", BILLING), ("send the invoice", BILLING)]
EXAMPLES += [("parcel is lost", DELIVERY), ("where is my parcel", DELIVERY)]


@pytest.fixture
def classifier():
    with Classifier.from_schema(Triage, "tfidf", examples=EXAMPLES) as classifier:
        yield classifier


def test_a_pydantic_model_is_a_contract(classifier):
    assert Triage(**classifier.classify("my invoice").fields) == Triage(**BILLING)


def test_many_come_back_in_order_and_an_empty_one_is_an_error(classifier):
    results = classifier.classify_many(["the parcel", " ", "an invoice"])
    assert [(r.fields, r.error) for r in results] == [
        (DELIVERY, None),
        (None, "no text"),
        (BILLING, None),
    ]


def test_an_empty_cell_of_a_data_frame_is_no_text(classifier):
    assert classifier.classify({"text": float("nan")}).error == "no text"
    with pytest.raises(TicketproofError, match="holds no text"):
        classifier.classify({"text": b"parcel"})


def test_a_mode_is_named_in_any_letter_case():
    with Classifier.from_schema(Triage, "TfIdf", examples=EXAMPLES) as classifier:
        assert classifier.mode == "tfidf"


def test_an_endless_stream_is_read_lazily(classifier):
    assert len(list(islice(classifier.stream(f"parcel {n}" for n in count()), 300))) == 300


def test_a_result_is_the_callers_own(classifier):
    classifier.classify("invoice").fields.clear()
    assert classifier.classify("invoice").fields == BILLING


def test_a_row_is_read_by_the_suites_text_columns(desk):
    desk.example()
    with Classifier("suite", "tfidf") as classifier:
        row = {"subject": "Parcel", "Description": "The courier lost it.", "Id": "invoice"}
        assert classifier.classify(row).fields["Category"] == "Delivery"
        with pytest.raises(TicketproofError, match='no column "Description"'):
            classifier.classify({"Subject": "Parcel"})


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (completion('{"topic":"billing","urgent":null}'), None),
        (completion('{"topic":"billing","urgent":null}', "length"), "token limit"),
        (completion('{"topic":"refund","urgent":null}'), "does not fit"),
        (reply(b"broken", 500), "500"),
    ],
)
def test_only_a_whole_fitting_answer_is_a_label(rig, step, error):
    server = rig.server()
    settings = Settings(servers=(server.url,))
    with Classifier.from_schema(Triage.model_json_schema(), settings=settings) as classifier:
        server.play(step)
        result = classifier.classify("my invoice")
    assert classifier.mode == "constrained"
    assert result.needs_review
    assert (result.fields is None and error in result.error) if error else result.fields == BILLING


@pytest.mark.parametrize(("policy", "needs_review"), [(False, False), (True, True), (None, True)])
def test_a_ticket_needs_review_unless_the_mode_vouches_for_it(policy, needs_review):
    raw = '{"category":"billing","priority":"low","product":"P01"}'
    answer = Answer(raw, "eos", confidence=Confidence(0.9, {"category": 0.95}, True, policy))
    result = to_prediction(answer, load_suite("support").contract)
    assert (result.confidence, result.field_confidence) == (0.9, {"category": 0.95})
    assert result.needs_review is needs_review


@pytest.mark.slow
def test_threads_may_share_a_model(tiny_model):
    texts = [f"ticket {'x' * n} number {n}" for n in range(16)]
    settings = Settings(model=str(tiny_model), dtype="float32")
    with Classifier("support", "constrained", settings) as classifier:
        alone = [classifier.classify(text) for text in texts]
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(classifier.classify, texts)) == alone
    assert all(result.fields for result in alone)


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda c: c.classify(None), "not NoneType"),
        (lambda c: c.classify_many("one text"), "several tickets"),
        (lambda c: c.close() or c.classify("text"), "closed"),
        (lambda _: Classifier("nowhere"), "not a folder"),
        (lambda _: Classifier("support", "psychic"), "unknown mode"),
        (lambda _: Classifier.from_schema({"type": "string"}), "one object"),
        (lambda _: Classifier.from_schema(Triage, "tfidf"), "no examples"),
        (lambda _: Classifier.from_schema(Triage, examples=[("a", {})]), "example 1"),
    ],
)
def test_misuse_raises_the_one_exception(classifier, misuse, cause):
    with pytest.raises(TicketproofError, match=cause):
        misuse(classifier)


def test_importing_the_package_loads_nothing_else():
    code = "import sys, ticketproof; print(*sorted(m for m in sys.modules if 'ticketproof.' in m))"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert loaded.split() == ["ticketproof.errors"]
