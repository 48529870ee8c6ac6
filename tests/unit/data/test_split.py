"""The line between dev and test."""

import random
import string
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ticketproof.data.similar import group_similar
from ticketproof.data.split import split_tickets
from ticketproof.suite import Ticket

TEXT = "My parcel with order number 12345 has not arrived yet"


def prose(rng, words=12):
    return " ".join("".join(rng.choices(string.ascii_lowercase, k=5)) for _ in range(words))


def tickets(texts, labels):
    pairs = enumerate(zip(texts, labels, strict=True))
    return [
        Ticket(str(i), text, dict(zip("ab", label, strict=False))) for i, (text, label) in pairs
    ]


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        (TEXT, TEXT.upper() + "!!", True),
        (TEXT, TEXT.replace("12345", "987"), True),
        (TEXT, f"RE: {TEXT}. Thanks", True),
        (TEXT, TEXT.replace("arrived", "arived"), True),
        ("It’s a café", "it's a cafe\u0301", True),
        (
            "我的订单还没有送到,请尽快帮我查询一下物流信息",
            "你好,我的订单还没有送到,请尽快帮我查询一下物流信息",
            True,
        ),
        ("?", "?", True),
        (TEXT, "My refund for order number 12345 is too small", False),
        ("hi", "no", False),
    ],
)
def test_what_counts_as_a_near_duplicate(first, second, alike):
    a, b = group_similar([first, second])
    assert (a == b) == alike


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_near_duplicates_never_straddle_and_the_order_of_rows_changes_nothing(seed):
    rng = random.Random(seed)
    originals = [prose(rng) for _ in range(60)]
    texts = originals + [f"Re: {text} thanks" for text in rng.choices(originals, k=40)]
    rows = tickets(texts, rng.choices("xyz", k=100))
    split = split_tickets(rows, ["a"], None)
    assert sorted(t.id for t in split.dev + split.test) == sorted(t.id for t in rows)
    for original in originals:
        assert len({t in split.test for t in rows if original in t.text}) == 1
    assert split_tickets(rng.sample(rows, 100), ["a"], None).test == split.test


@pytest.mark.parametrize("share", [0.1, 0.25, 0.5])
def test_every_field_is_stratified(share):
    rng = random.Random(0)
    labels = [(rng.choices("pqrs", [60, 25, 10, 5])[0], rng.choice("uvw")) for _ in range(600)]
    split = split_tickets(tickets([prose(rng) for _ in labels], labels), ["a", "b"], share)
    tested = Counter(value for ticket in split.test for value in ticket.expected.values())
    for value, count in Counter(value for label in labels for value in label).items():
        assert abs(tested[value] - share * count) <= 2


def test_no_label_is_only_in_test():
    rng = random.Random(0)
    labels = [*"x" * 30, *"abcdefghij"]
    split = split_tickets(tickets([prose(rng) for _ in labels], labels), ["a"], 0.5)
    assert {ticket.expected["a"] for ticket in split.test} == {"x"}


def test_a_long_footer_does_not_make_all_tickets_duplicates():
    rng = random.Random(0)
    footer, bodies = prose(rng, 150), [prose(rng) for _ in range(40)]
    texts = [f"{body} {footer}" for body in [*bodies, *(f"Re: {body}" for body in bodies)]]
    split = split_tickets(tickets(texts, "x" * 80), ["a"], None)
    assert split.ignored_form
    assert [len(group) for group in split.groups] == [2] * 40
    assert len(split.test) == 20
