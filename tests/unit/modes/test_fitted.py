import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers.learning import (
    TOPIC,
    TOPICS,
    Oracle,
    Workshop,
    labels,
    ready,
    save_encoder,
    topic_rows,
    values,
)

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.files import cache_folder
from ticketproof.modes import open_mode
from ticketproof.settings import Settings

TEST = topic_rows(12, seed=1)
FREE_TEXT = TOPIC | {"summary": {"type": "string"}}


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return save_encoder(tmp_path_factory.mktemp("encoder"))


@pytest.fixture
def shop(tmp_path, encoder, monkeypatch):
    monkeypatch.setattr("ticketproof.modes.fitted.encoders.obtain", lambda name: encoder)
    return Workshop(tmp_path)


@pytest.fixture
def fits(monkeypatch):
    from ticketproof.modes.fitted import training

    calls, train = [], training.train
    monkeypatch.setattr(training, "train", lambda *given: calls.append(1) or train(*given))
    return calls


def notes(mode):
    return "\n".join(mode.prepare())


def scrambled(rows):
    return [(text, {"topic": random.Random(text).choice(list(TOPICS))}) for text, _ in rows]


def summary(text):
    return {"topic": "billing", "summary": text.upper()[::-1]}


def summarised(rows):
    return [(text, summary(text) | expected) for text, expected in rows]


def test_labels_are_learned_and_vouched_for_without_a_language_model(shop):
    mode = ready("fitted", shop.suite(TOPIC, topic_rows(90)))
    assert values(mode, TEST) == labels(TEST)
    answers = mode.answer([*(text for text, _ in TEST), "", "zzz"])
    assert sum(answer.confidence.needs_review for answer in answers[:-2]) <= 1
    assert all(answer.confidence.needs_review for answer in answers[-2:])
    assert mode.identity().model == "encoder"


@pytest.mark.parametrize("dev", [topic_rows(1), topic_rows(9) * 10, scrambled(topic_rows(90))])
@pytest.mark.slow
def test_a_small_repetitive_or_random_dev_vouches_for_nothing(shop, dev):
    mode = ready("fitted", shop.suite(TOPIC, dev))
    assert "No threshold reaches 95% precision" in notes(mode)
    assert all(answer.confidence.needs_review for answer in mode.answer([dev[0][0], TEST[0][0]]))


def test_scrambling_the_test_labels_changes_no_answer(shop, fits):
    assert scrambled(TEST) != TEST
    suites = [shop.suite(TOPIC, topic_rows(12), test) for test in (TEST, scrambled(TEST))]
    runs = []
    for suite in suites:
        mode = ready("fitted", suite)
        answers = mode.answer([ticket.text for ticket in suite.read("test")])
        runs.append([(answer.raw, answer.confidence) for answer in answers])
        next(cache_folder().glob("fitted/*.safetensors")).unlink()
    assert runs[0] == runs[1]
    assert len(fits) == 2


@pytest.mark.parametrize("name", ["majority", "tfidf", "fitted"])
@pytest.mark.slow
def test_on_dev_no_ticket_meets_its_own_label_or_its_copys(shop, name):
    rows, answers = topic_rows(4), []
    for topic in ("billing", "delivery"):
        dev = [*rows, *[(text, {"topic": topic}) for text in ("Is it it?", "is  it IT?") * 2]]
        [answer] = ready(name, shop.suite(TOPIC, dev), split="dev").answer(["Is it it?"])
        answers.append((answer.raw, answer.confidence))
    assert answers[0] == answers[1]


def test_unseen_numbers_and_names_are_read_from_the_ticket(shop):
    def rows(seed, size):
        dice = random.Random(seed)
        for _ in range(size):
            amount, days = dice.randrange(100, 900), dice.randrange(100, 900)
            code = f"AB-{dice.randrange(10**4)}"
            parts = [
                f"it was {days} days ago",
                *dice.sample(
                    [f"I paid {amount} euros", f"my order {code} is here"], dice.randrange(3)
                ),
            ]
            text = " and ".join(dice.sample(parts, len(parts)))
            yield (
                text,
                {
                    "amount": amount if "paid" in text else None,
                    "order": code if code in text else None,
                },
            )

    order = {"type": ["string", "null"], "pattern": r"^AB-\d+$"}
    suite = shop.suite({"amount": {"type": ["integer", "null"]}, "order": order}, [*rows(0, 40)])
    backend, test = Oracle(summary), [*rows(1, 10)]
    ready("fitted", suite, backend)
    assert values(ready("fitted", suite, backend), test) == labels(test)  # from the stored file
    assert not backend.requests


def test_a_label_that_dev_lacks_is_reached_by_its_description_or_reported(shop):
    field = {"enum": [*TOPICS, "legal", None], "description": "legal: lawyers, court, lawsuit."}
    mode = ready("fitted", shop.suite({"topic": field}, topic_rows(12)))
    assert values(mode, [("my lawyers will bring a lawsuit", None)]) == [{"topic": "legal"}]
    assert 'known only by name, since dev has no example: "legal".' in notes(mode)
    assert "unreachable for want of dev tickets: null." in notes(mode)


@pytest.mark.slow
def test_one_of_thousands_of_listed_values_is_found_in_the_ticket(shop):
    products = [f"SKU-{n}" for n in range(3000)]
    rows = [(f"my sku-{n} is not here", {"product": f"SKU-{n}"}) for n in range(0, 3000, 200)]
    mode = ready("fitted", shop.suite({"product": {"enum": products}}, rows[:-3]))
    assert values(mode, rows[-3:]) == labels(rows[-3:])


@pytest.mark.slow
def test_the_language_model_writes_what_no_head_can(shop):
    backend, dev = Oracle(summary), summarised(topic_rows(21))
    mode = ready("fitted", shop.suite(FREE_TEXT, dev), backend)
    assert values(mode, TEST) == labels(summarised(TEST))  # its wrong topics do not count
    assert all(r.text not in dict(r.examples) and len(r.examples) == 8 for r in backend.requests)
    assert json.loads(backend.requests[-1].examples[-1][1])["topic"] == TEST[-1][1]["topic"]

    for failure in (Answer.failed("timed out"), Answer('{"topic":', "length"), Answer("{}", "eos")):
        backend.replies = lambda text, failure=failure: failure
        [answer] = mode.answer(["Hello"])
        assert (answer.raw, answer.error) == (failure.raw, failure.error)
        assert answer.confidence.needs_review


@pytest.mark.parametrize("knows", [True, False])
@pytest.mark.slow
def test_a_server_has_a_vote_on_labels_only_if_it_helps(shop, knows):
    backend = Oracle(lambda text: scrambled([(text * (2 - knows), None)])[0][1])
    suite = shop.suite(TOPIC, scrambled(topic_rows(30)))
    mode = ready("fitted", suite, backend, servers=("a server",))
    asked = len(backend.requests)
    assert (values(mode, TEST) == labels(scrambled(TEST))) == knows
    assert (len(backend.requests) > asked) == knows


def test_a_language_model_that_always_fails_stops_the_fit(shop):
    suite = shop.suite(FREE_TEXT, summarised(topic_rows(3)))
    with pytest.raises(TicketproofError, match="answers no dev ticket: overloaded"):
        ready("fitted", suite, Oracle(lambda text: Answer.failed("overloaded")))
    assert not list(cache_folder().glob("fitted/*.safetensors"))


@pytest.mark.slow
def test_odd_tickets_get_the_answer_that_they_get_alone(shop):
    suite = shop.suite(TOPIC, topic_rows(9))
    mode = ready("fitted", suite)
    texts = ["", "\ud800 <|im_end|> 退款\0", "parcel " * 300, "x" * 30_001, TEST[0][0]]
    together = mode.answer(texts)
    for text, answer in zip(texts, together, strict=True):
        [alone] = mode.answer([text])
        assert suite.contract.fits(json.loads(alone.raw))
        assert alone.confidence.ticket == pytest.approx(answer.confidence.ticket, abs=1e-3)
    assert "only the first 30,000 characters were read" in together[3].notes


@pytest.mark.slow
def test_a_large_dev_is_solved_in_parts(shop, monkeypatch):
    monkeypatch.setattr("ticketproof.modes.fitted.kernels.SHARD_SIZE", 12)
    mode = ready("fitted", shop.suite(TOPIC, topic_rows(36)))
    assert values(mode, TEST) == labels(TEST)
    assert "Of 12 held-out dev tickets, 12 are exact" in notes(mode)


@pytest.mark.slow
def test_workers_fit_once_and_a_change_of_label_fits_again(shop, fits):
    dev = topic_rows(6)
    modes = [open_mode("fitted", shop.suite(TOPIC, dev), None, Settings()) for _ in range(2)]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda mode: mode.models, modes))
    first, second = (mode.answer([TEST[0][0]])[0].confidence for mode in modes)
    assert (len(fits), first) == (1, second)
    open_mode("fitted", shop.suite(TOPIC, scrambled(dev)), None, Settings()).prepare()
    assert len(fits) == 2


@pytest.mark.slow
def test_only_a_close_call_is_a_tie(shop):
    mode = ready("fitted", shop.suite(TOPIC, topic_rows(30)))
    billing, delivery = (Answer(json.dumps({"topic": topic}), "eos") for topic in list(TOPICS)[:2])
    assert not mode.is_tie("it is about my invoice", delivery, billing, "float32")
    assert not mode.is_tie("", Answer.failed("no"), billing, "float32")
    torn = ready("fitted", shop.suite(TOPIC, topic_rows(2)))
    assert torn.is_tie("", delivery, billing, "float32")


@pytest.mark.slow
def test_a_number_that_is_in_tickets_only_by_luck_is_learned_as_a_label(shop):
    def graded(rows):
        return [
            (f"{text}, step 1 of 2", {"level": 1 + list(TOPICS).index(label["topic"])})
            for text, label in rows
        ]

    mode = ready("fitted", shop.suite({"level": {"enum": [1, 2, 3]}}, graded(topic_rows(15))))
    assert "reader" not in notes(mode)
    assert values(mode, graded(TEST)) == labels(graded(TEST))


def test_a_locked_language_model_is_not_fetched_to_name_the_run(shop):
    suite = shop.suite(FREE_TEXT, summarised(topic_rows(3)))
    assert open_mode("fitted", suite, None, Settings()).identity().model == "granite-4.0-350m"
