import subprocess
import sys

import pytest
from helpers.learning import TOPIC, Workshop, labels, ready, topic_rows, values

from ticketproof.errors import TicketproofError
from ticketproof.modes import open_mode
from ticketproof.settings import Settings

LEARNING_MODES = ["majority", "tfidf", "fitted"]
LETTERS = {"a": {"enum": ["x", "y", "z"]}, "b": {"enum": ["x", "y", "z"]}}


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


def pairs(*words):
    return [(f"ticket {n}", {"a": a, "b": b}) for n, (a, b) in enumerate(words)]


def test_majority_gives_the_commonest_value_of_each_field(shop):
    suite = shop.suite(LETTERS, pairs("xx", "xz", "yy", "zy"))
    assert values(ready("majority", suite), [("", None)]) == [{"a": "x", "b": "y"}]


def test_majority_keeps_to_a_rule_across_fields(shop):
    never = {"not": {"properties": {"a": {"const": "x"}, "b": {"const": "y"}}}}
    suite = shop.suite(LETTERS, pairs("xx", "xz", "yy", "zy"), **never)
    assert values(ready("majority", suite), [("", None)]) == [{"a": "x", "b": "x"}]


def test_values_that_look_alike_are_counted_apart(shop):
    dev = [(str(n), {"v": value}) for n, value in enumerate([0, False, "0", None, False])]
    suite = shop.suite({"v": {"enum": [0, False, None, "0"]}}, dev)
    assert ready("majority", suite).answer([""])[0].raw == '{"v":false}'


def test_a_field_that_is_usually_left_out_is_left_out(shop):
    dev = [("1", {}), ("2", {}), ("3", {"topic": "billing"})]
    assert ready("majority", shop.suite(TOPIC, dev, required=[])).answer([""])[0].raw == "{}"


@pytest.mark.parametrize("topics", [1, 2, 3])
def test_tfidf_learns_any_number_of_labels(shop, topics):
    dev, test = ([r for n, r in enumerate(topic_rows(30, s)) if n % 3 < topics] for s in (0, 1))
    suite = shop.suite(TOPIC, dev)
    assert values(ready("tfidf", suite), test) == labels(test)
    assert values(ready("tfidf", suite), test) == labels(test)  # from the stored file


def test_tfidf_copes_with_empty_tickets(shop):
    suite = shop.suite(TOPIC, [("", {"topic": "billing"}), (" ", {"topic": "delivery"})])
    assert suite.contract.fits(values(ready("tfidf", suite), [("", None)])[0])


@pytest.mark.parametrize("name", LEARNING_MODES)
def test_a_suite_without_dev_is_refused(shop, name):
    with pytest.raises(TicketproofError, match=rf"dev\.jsonl.*the mode {name} learns"):
        ready(name, shop.suite(TOPIC | {"amount": {"type": "number"}}, []))


@pytest.mark.parametrize("name", LEARNING_MODES)
def test_a_dev_of_one_text_cannot_answer_itself(shop, name):
    with pytest.raises(TicketproofError, match="two different tickets"):
        ready(name, shop.suite(TOPIC, topic_rows(1) * 2), split="dev")


@pytest.mark.parametrize("name", LEARNING_MODES[:2])
def test_identity_follows_the_dev_labels(shop, name):
    suites = [shop.suite(LETTERS, pairs(*words)) for words in (["xx"], ["xx"], ["xy"])]
    first, same, other = (open_mode(name, s, None, Settings()).identity() for s in suites)
    assert first == same != other


@pytest.mark.slow
def test_baselines_and_identities_import_no_torch():
    code = """
import sys
from ticketproof.modes import open_mode
from ticketproof.settings import Settings
from ticketproof.suite import load_suite
modes = [open_mode(name, load_suite("support"), None, Settings()) for name in sys.argv[1:]]
assert all(mode.identity().model and not mode.check() for mode in modes)
assert "sklearn" not in sys.modules
assert all(mode.prepare() == [] and mode.answer(["Hello"]) for mode in modes)
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, "majority", "tfidf"], check=True)
