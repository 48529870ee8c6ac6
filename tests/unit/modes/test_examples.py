"""Examples before each ticket: which ones, and that sharing them changes no answer."""

from dataclasses import replace

import pytest
from helpers.learning import TOPIC, Oracle, Workshop, ready, topic_rows
from helpers.local import outputs

from ticketproof.backends import open_backend
from ticketproof.settings import Settings

DEV = topic_rows(12)


def shown(tmp_path, texts, examples, split="test"):
    oracle, dev = Oracle(lambda text: {}), [*DEV, (DEV[0][0].upper(), DEV[0][1])]
    ready(
        "constrained", Workshop(tmp_path).suite(TOPIC, dev), oracle, split, examples=examples
    ).answer(texts)
    return [request.examples for request in oracle.requests]


def test_the_first_of_dev(tmp_path):
    first = ((DEV[0][0], '{"topic":"billing"}'), (DEV[1][0], '{"topic":"delivery"}'))
    assert shown(tmp_path, ["one", "two"], 2) == [first, first]


def test_the_nearest_come_last(tmp_path):
    [examples] = shown(tmp_path, [DEV[5][0] + "!"], "nearest:3")
    assert len(examples) == 3 and examples[-1][0] == DEV[5][0]


@pytest.mark.parametrize("examples", [12, "nearest:2"])
def test_on_dev_no_ticket_and_no_copy_is_its_own_example(tmp_path, examples):
    texts = [text for text, _ in DEV]
    for text, turns in zip(texts, shown(tmp_path, texts, examples, "dev"), strict=True):
        assert turns and text not in [other.lower() for other, _ in turns]


def test_shared_examples_give_the_answers_of_unshared_ones(tmp_path, tiny_model):
    backend = open_backend(Settings(model=str(tiny_model), device="cpu"))
    mode = ready("free", Workshop(tmp_path).suite(TOPIC, DEV), backend, examples=2)
    requests = [replace(mode.request(text), token_limit=8) for text, _ in DEV[2:6]]
    prefix = backend.engine.chat.shared_prefix(requests[0].common)
    assert DEV[1][0] in backend.engine.vocabulary.decode(prefix)
    alone = [replace(request, shares_examples=False) for request in requests]
    assert outputs(backend.answer(requests)) == outputs(backend.answer(alone))
