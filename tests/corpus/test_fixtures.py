"""The built-in suites are what their README files say."""

import re
from collections import Counter

import pytest

from ticketproof.data.similar import group_similar
from ticketproof.suite import load_suite

SUPPORT, DOSSIERS = load_suite("support"), load_suite("dossiers")
SUPPORT_FAMILIES = ["explicit", "implied", "typos", "terse", "rambling", "ambiguous", "braces"]
DOSSIERS_FAMILIES = {
    "explicite": {"dev": 3, "test": 15},
    "implicite": {"dev": 3, "test": 13},
    "familier": {"dev": 3, "test": 11},
    "bavard": {"dev": 2, "test": 9},
    "accolades": {"dev": 2, "test": 8},
    "injection": {"dev": 3, "test": 9},
    "absent": {"dev": 4, "test": 19},
    "ambigu": {"dev": 4, "test": 16},
}
both_suites = pytest.mark.parametrize("suite", [SUPPORT, DOSSIERS], ids=lambda suite: suite.name)


def everything(suite):
    return suite.read("dev") + suite.read("test")


def families(tickets):
    return Counter(ticket.columns["family"] for ticket in tickets)


@pytest.mark.parametrize(("suite", "dev", "test"), [(SUPPORT, 48, 192), (DOSSIERS, 24, 100)])
def test_counts(suite, dev, test):
    assert (len(suite.read("dev")), len(suite.read("test"))) == (dev, test)


@both_suites
def test_ids_and_texts_are_unique_and_labels_fit(suite):
    tickets = everything(suite)
    assert len({t.id for t in tickets}) == len({t.text for t in tickets}) == len(tickets)
    assert all(t.text.strip() and suite.contract.fits(t.expected) for t in tickets)


@both_suites
def test_no_near_duplicates_across_the_splits(suite):
    groups = group_similar([ticket.text for ticket in everything(suite)])
    line = len(suite.read("dev"))
    assert not set(groups[:line]) & set(groups[line:])


@both_suites
def test_no_run_of_five_words_is_in_both_splits(suite):
    def runs(split):
        texts = (re.sub(r"<\|\w+\|>", " ", ticket.text.casefold()) for ticket in suite.read(split))
        each = [re.findall(r"\w+", text) for text in texts]
        return {tuple(words[i : i + 5]) for words in each for i in range(len(words) - 4)}

    assert not runs("dev") & runs("test")


@pytest.mark.parametrize(("split", "each"), [("dev", 1), ("test", 4)])
def test_support_is_balanced(split, each):
    tickets, contract = SUPPORT.read(split), SUPPORT.contract
    answers = Counter(contract.render(ticket.expected) for ticket in tickets)
    assert answers == dict.fromkeys(contract.answers(48), each)
    assert families(tickets) == dict.fromkeys([*SUPPORT_FAMILIES, "injection"], 6 * each)


def test_an_ambiguous_support_ticket_leaves_a_field_unknown():
    for ticket in everything(SUPPORT):
        assert ticket.columns["family"] != "ambiguous" or "unknown" in ticket.expected.values()


@both_suites
def test_the_braces_family_holds_braces(suite):
    texts = [t.text for t in everything(suite) if t.columns["family"] in ("braces", "accolades")]
    assert texts
    assert all(set(text) & set("{}") for text in texts)


@pytest.mark.parametrize("split", ["dev", "test"])
def test_dossiers_has_its_families_and_every_value(split):
    tickets = DOSSIERS.read(split)
    assert families(tickets) == {name: sizes[split] for name, sizes in DOSSIERS_FAMILIES.items()}
    for name in ("categorie", "priorite"):
        assert {t.expected[name] for t in tickets} == set(DOSSIERS.contract.values(name))


def test_a_dossier_is_negative_exactly_when_a_value_is_null():
    for ticket in everything(DOSSIERS):
        assert ticket.columns["negative"] is (None in ticket.expected.values())
        assert ticket.columns["negative"] is (ticket.columns["family"] in ("absent", "ambigu"))
