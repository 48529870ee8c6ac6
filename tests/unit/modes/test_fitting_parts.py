import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ticketproof.errors import TicketproofError
from ticketproof.files import cache_folder
from ticketproof.modes.fitted import storage
from ticketproof.modes.fitted.encoders import Encoded
from ticketproof.modes.fitted.kernels import RIDGE, Shard
from ticketproof.modes.fitted.model import JointDecoder
from ticketproof.modes.fitted.scores import Calibration, threshold
from ticketproof.modes.fitted.words import find_numbers, number_language, word_spans


def numbers(text, language="en"):
    return {value for _, _, value in find_numbers(text, word_spans(text), language)}


@pytest.mark.parametrize(
    ("text", "language", "expected"),
    [
        ("£1,234.50, or 24.57€.", "en", {1234.5, 24.57}),
        ("1.250 and 1,250 and 0,125", "en", {1.25, 1250, 0.125}),
        ("1.250 und 1.234,50 und 1,250", "de", {1250, 1234.5, 1.25}),
        ("2\u202f500 € ou 25e", "fr", {2500, 25}),
        ("CHF 12'000", "de", {12000}),
        ("Twenty-one kids, zero pets, the 3rd", "en", {21, 0, 3}),
        ("3 thousand or 5k", "en", {3000, 5000}),
        ("$.89, $1.5M and Rs 2,25,000", "en", {0.89, 1_500_000, 225_000}),
        ("40 000 euros", "en", {40_000}),
        ("room 12 150 euros", "en", {12, 150, 12_150}),
        ("quatre-vingt-douze euros, two", "fr", {92, 2}),
        ("-5, 6-7, 8 - 9 and −2", "en", {-5, 5, 6, 7, 8, 9, 2, -2}),
        ("退款300元", "en", {300}),
        ("9" * 5000, "en", set()),
    ],
    ids=lambda value: str(value)[:20],
)
def test_numbers_as_people_write_them(text, language, expected):
    assert numbers(text, language) == expected


@given(st.integers(0, 10**12), st.integers(0, 99))
def test_any_grouped_amount_is_found(whole, cents):
    english = f"{whole:,}.{cents:02}"
    amount = float(english.replace(",", ""))
    assert amount in numbers(f"I paid ${english}.")
    assert amount in numbers(english.replace(",", " ").replace(".", ",") + " €", "fr")


@given(st.text("019 .,'-ke٣²\n"), st.sampled_from(["en", "fr"]))
def test_every_number_lies_within_the_words(text, language):
    words = word_spans(text)
    assert all(0 <= a <= b < len(words) for a, b, _ in find_numbers(text, words, language))


def test_the_language_of_number_words_is_found():
    assert number_language(["un colis", "deux factures de dix-huit euros"]) == "fr"
    assert number_language(["zwei Zimmer für drei Nächte"]) == "de"


def test_the_closed_form_equals_really_leaving_one_out():
    torch.manual_seed(0)
    rows = [Encoded(f"text {n**3}", torch.randn(2, 8), [], torch.empty(0)) for n in range(9)]
    targets = torch.eye(3).repeat(3, 1)
    shard, held_out, unseen = Shard.fit(rows, targets, torch.arange(9) % 3)
    for head, gram in enumerate(next(shard.support.kernels(rows))):
        for scores, kept in ((held_out, list(range(1, 9))), (unseen, [1, 2, 4, 5, 7, 8])):
            system = gram[kept][:, kept] + RIDGE * torch.eye(len(kept))
            solved = torch.linalg.solve(system, targets[kept])
            assert torch.allclose(scores[0, :, head], gram[0, kept] @ solved, atol=1e-4)


def test_a_pair_that_dev_never_has_loses_a_close_call():
    pairs = JointDecoder([["loan", "rate"], ["card", "fraud"]] * 20, [True, True])
    product = {"loan": 0.9, "card": 0.1}
    assert pairs.choose([product, {"fraud": 0.6, "rate": 0.4}]) == ("loan", "rate")
    assert pairs.choose([{"loan": 1.0}, {"fraud": 0.99, "rate": 0.01}]) == ("loan", "fraud")


def test_calibration_corrects_overconfidence():
    dice = np.random.default_rng(0)
    truth = dice.uniform(0.05, 0.95, 3000)
    boasts = truth**3 / (truth**3 + (1 - truth) ** 3)
    calibration = Calibration.fit(boasts.tolist(), (dice.random(3000) < truth).tolist())
    assert np.abs([calibration(p) for p in boasts] - truth).max() < 0.03


def test_the_threshold_has_a_margin_for_the_size_of_dev():
    levels = np.linspace(0.5, 1, 59).tolist()
    assert threshold(levels, [True] * 59, 0.95) == 0.5
    assert threshold(levels[1:], [True] * 58, 0.95) is None
    assert threshold([0.9] * 200, [False] * 30 + [True] * 170, 0.95) is None


def test_the_threshold_seldom_misses_the_precision():
    dice, misses, found = np.random.default_rng(0), 0, 0
    for _ in range(200):
        levels = dice.uniform(0.8, 1, 500)
        least = threshold(levels.tolist(), (dice.random(500) < levels).tolist(), 0.95)
        found += least is not None
        misses += least is not None and (1 + least) / 2 < 0.95
    assert found > 70
    assert misses <= 10


def test_confidences_that_say_nothing_certify_too_low_a_precision_at_the_stated_risk():
    dice = np.random.default_rng(0)
    trials = [(dice.uniform(0.9, 1, 1000), dice.random(1000) < 0.949) for _ in range(400)]
    shown = [threshold(levels.tolist(), right.tolist(), 0.95) for levels, right in trials]
    assert sum(least is not None for least in shown) <= 0.05 * len(trials)


class TestStorage:
    def stored(self, shift, reuse=True):
        return storage.fit_once("key", Calibration, lambda: [Calibration(0, shift)], reuse)[0].shift

    def test_a_damaged_file_is_fitted_again(self):
        assert (self.stored(1), self.stored(2)) == (1, 1)
        (cache_folder() / "fitted/key.safetensors").write_bytes(b"cut short")
        assert self.stored(3) == 3

    def test_without_the_cache_it_fits_again_and_keeps_that(self):
        assert (self.stored(1), self.stored(2, reuse=False), self.stored(3)) == (1, 2, 2)

    def test_an_unusable_cache_only_costs_time(self):
        (cache_folder() / "fitted").touch()
        assert (self.stored(1), self.stored(2)) == (1, 2)

    def test_a_newer_format_is_refused(self, monkeypatch):
        with monkeypatch.context() as patch:
            patch.setattr(storage, "FORMAT", storage.FORMAT + 1)
            self.stored(1)
        with pytest.raises(TicketproofError, match="newer ticketproof"):
            self.stored(2)
