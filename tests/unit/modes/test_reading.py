"""What `fitted` reads in a ticket: the customer's own words, and values whole or not at all."""

import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ticketproof.modes.fitted.replies import own_words
from ticketproof.modes.fitted.targets import Finder

OWN = "My card is lost."
QUOTE = "On Mon, 4 Mar, Support wrote:\n> Your order has been shipped."
OUTLOOK = "From: Support <help@example.com>\nSent: Monday\nTo: Ann\nSubject: Order\n\n"
FORWARD = "---------- Forwarded message ---------\nFrom: A\nDate: Mon\nSubject: Card\nTo: B\n\n"


@pytest.mark.parametrize(
    "text",
    [
        f"{OWN}\n\n{QUOTE}",
        f"{OWN} {QUOTE}",
        f"{QUOTE}\n\n{OWN}",
        f"{OWN}\nOn 4 Mar 2026, at 10:02, Support <\nhelp@example.com> wrote:\n\nIt has shipped.",
        f"{OWN}\n\nLe lun. 4 mars 2026, Aide a écrit :\n> Expédié.",
        f"{OWN}\n\nAm 04.03.2026 um 10:02 schrieb Hilfe <a@example.com>:\n> Versandt.",
        f"{OWN}\n-----Original Message-----\n{OUTLOOK}It has shipped.",
        f"{OWN}\n________________________________\n{OUTLOOK}It has shipped.",
        f"{OWN}\n\n{FORWARD}It has shipped.",
        f"{OWN}\n\nBest regards,\nAnn Lee\nParcels Ltd\nThis message is confidential.",
        f"{OWN}\n-- \nann, parcels and shipping",
        f"{OWN}\n\nSent from my iPhone",
        f"{FORWARD}{OWN}",
        f"Fwd: Card\n\nFYI\n\n{FORWARD}{OWN}\n\n{QUOTE}",
        f"On Mon, 4 Mar, Ann wrote:\n> {OWN}",
        f"> {OWN}",
    ],
)
def test_quotes_and_signatures_go(text):
    assert own_words(text) == OWN


@pytest.mark.parametrize(
    "text",
    [
        "Hi there\nThanks,\nmy card is lost and I need another",
        "From: London\nTo: Paris\nThe ticket is wrong.",
        "It is broken\n--\nand the refund never came.",
        "On my form the agent wrote:\nrefund due. It never came.",
        "I was charged\n> 100 euros too much",
        "Thank you\nVisa Card is what I lost.",
    ],
)
def test_the_customers_words_stay(text):
    assert own_words(text) == text


def test_a_postscript_stays():
    assert (
        own_words(f"{OWN}\nThanks,\nAnn\n\nP.S. Block it.").split()
        == f"{OWN} P.S. Block it.".split()
    )


@given(
    st.lists(st.sampled_from([OWN, QUOTE, OUTLOOK, FORWARD, "\n", "> ", "-- \n", "Thanks\nAnn"]))
)
def test_something_is_always_left(parts):
    text = "".join(parts).strip()
    assert bool(own_words(text)) == bool(text)


@pytest.mark.slow
@pytest.mark.parametrize(
    "unit", ["On a ", "\n", " ", "> ", "From: a\n", "On 1 wrote:\n>\n", "Thanks\nA\n"]
)
def test_no_text_takes_long(unit):
    started = time.process_time()
    own_words((unit * 30_000)[:30_000] + "\nx")
    assert time.process_time() - started < 5  # a hang, and not a timing


def read(finder, text):
    """Each value, and whether it is in doubt."""
    return {label.strip('"'): finder.doubts(text, label) for _, _, label in finder.mentions(text)}


@pytest.mark.parametrize(
    "text",
    [
        "75 cents",
        "20p",
        "5 euros 50",
        "5€50",
        "20-30 euros",
        "3 grand",
        "2 and a half pounds",
        "5m",
    ],
)
def test_a_number_with_an_unread_neighbour_is_in_doubt(text):
    found = read(Finder("en", 0, None), f"I paid {text}.")
    assert found and all(found.values())


@pytest.mark.parametrize(
    "text", ["$.89", "$1.5M", "40 000 euros", "USD20", "20usd", "£20 3 days ago"]
)
def test_a_whole_number_is_not(text):
    assert not any(read(Finder("en", 0, None), f"I paid {text} for it.").values())


@pytest.mark.parametrize(
    "text",
    [
        *("2026-03-24", "24/03/2026", "3/24/26", "24.03.2026", "2026/3/24", "24-Mar-26"),
        *("24 March 2026", "March 24th, 2026", "the 24th of March 2026", "Tuesday, 24 Mar. 2026"),
        *("24 mars 2026", "2026-03-24T10:00:00"),
    ],
)
def test_dates_in_the_usual_spellings(text):
    assert read(Finder("fr", 0, None, dates=True), f"It came on {text}.") == {"2026-03-24": False}


@pytest.mark.parametrize(
    "text", ["03/04/2026", "yesterday", "last Monday", "4 March", "two days ago"]
)
def test_an_ambiguous_or_relative_date_is_in_doubt(text):
    assert Finder("en", 0, None, dates=True).doubts(f"It came {text}.", "null")


def test_no_run_of_words_cuts_an_order_number():
    found = read(Finder("en", 2, None, whole=True), "Order CK-1234567890-AB-9/2.")
    assert [value for value in found if "CK" in value and len(value.split()) == 1] == [
        "CK-1234567890-AB-9/2",
        "CK-1234567890-AB-9/2.",
    ]
