"""A user's function as a mode, through the API."""

import asyncio
import sqlite3
import sys
import threading
import time

import pydantic
import pytest
from helpers.project import SCHEMA

from ticketproof import Classifier, Prediction, Settings, TicketproofError, mode

RIGHT = {"topic": "a"}


class Topic(pydantic.BaseModel):
    name: str = pydantic.Field(alias="topic")


def ask(function, texts=("one",), **settings):
    with Classifier.from_schema(SCHEMA, function, Settings(**settings)) as classifier:
        return classifier.classify_many(texts)


def returning(value):
    def fixed(text):
        return value

    return fixed


@pytest.mark.parametrize("value", [RIGHT, '{"topic": "a"}', Topic(topic="a"), Prediction(RIGHT)])
def test_what_it_may_return(value):
    assert ask(returning(value)) == [Prediction(RIGHT)]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "not NoneType"),
        ({"topic": {1}}, "not JSON serializable"),
        ({"topic": "c"}, "does not fit the contract"),
        (Prediction(RIGHT, confidence=93), "from 0 to 1"),
        (Prediction(None, "no credit left"), "no credit left"),
    ],
)
def test_what_is_an_error(value, cause):
    assert cause in ask(returning(value))[0].error


@pytest.mark.parametrize("confidence", [0.9, None])
def test_it_may_vouch_for_an_answer(confidence):
    sure = Prediction(RIGHT, confidence=confidence, needs_review=False)
    assert ask(returning(sure)) == [sure]


def plain(text):
    if text == "slow":
        try:
            time.sleep(5)
        except Exception:
            return RIGHT
    return {"raise": lambda: 1 / 0, "exit": sys.exit}.get(text, RIGHT.copy)()


async def awaited(text):
    await asyncio.sleep(5 * (text == "slow"))
    return plain(text)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize("function", [plain, awaited])
def test_an_exception_or_a_time_out_is_that_tickets_alone(function, concurrency):
    found = ask(function, ["raise", "slow", "exit", "fine"], timeout=0.2, concurrency=concurrency)
    assert [prediction.error for prediction in found] == [
        "ZeroDivisionError: division by zero",
        f"{function.__name__} took longer than the time-out of 0.2 s",
        "SystemExit: ",
        None,
    ]


def test_calls_run_side_by_side_and_keep_their_order():
    together = threading.Barrier(32, timeout=10)

    def meeting(text):
        together.wait()
        return {"topic": text}

    assert [p.fields["topic"] for p in ask(meeting, [*"ab" * 32], concurrency=32)] == [*"ab" * 32]


def test_one_call_at_a_time_stays_on_the_callers_thread():
    database = sqlite3.connect(":memory:")

    def rules(text):
        return {"topic": database.execute("SELECT 'a'").fetchone()[0]}

    assert ask(rules)[0].fields == RIGHT
    database.close()


def test_async_calls_share_one_loop_even_inside_another():
    loops = set()

    async def hosted(text):
        loops.add(asyncio.get_running_loop())
        return RIGHT

    async def application():
        return ask(hosted, ["one", "two"]) + ask(hosted)

    assert [p.fields for p in asyncio.run(application())] == [RIGHT] * 3 and len(loops) == 1


def test_the_batch_form():
    sizes = []

    @mode(batch=3)
    def several(texts):
        sizes.append(len(texts))
        return [{"topic": text} for text in texts if text != "lost"]

    found = ask(several, [*"abab", "lost"])
    assert [p.fields["topic"] for p in found[:3]] == [*"aba"] and sizes == [3, 2]
    assert [p.error for p in found[3:]] == ["it returned 1 answers for 2 texts"] * 2


def test_retries(monkeypatch):
    monkeypatch.setattr("ticketproof.modes.function.FIRST_PAUSE", 0)
    script = iter(["raise", "raise", "fine"])

    def flaky(text):
        return plain(next(script))

    assert ask(flaky, retries=2)[0].fields == RIGHT


def test_two_objects_of_one_class_are_two_in_the_cache():
    class Pipeline:
        def __init__(self, topic):
            self.topic = topic

        @mode(version="1")
        def predict(self, text):
            return {"topic": self.topic}

    prints = [Classifier.from_schema(SCHEMA, Pipeline(t).predict).fingerprint() for t in "aab"]
    assert prints[0] == prints[1] != prints[2]


def fitted(text): ...


def labelled(text, expected): ...


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        ("no_such.module:fn", "cannot import no_such.module:fn: ModuleNotFoundError"),
        ("json:nothing", "has no attribute 'nothing'"),
        ("json:__name__", "is a str, not a function"),
        (lambda text: RIGHT, "has no name"),
        (fitted, "the name fitted is taken"),
        (labelled, "must take a ticket's text alone"),
    ],
)
def test_a_bad_function_is_refused(function, cause):
    with pytest.raises(TicketproofError, match=cause):
        ask(function)
