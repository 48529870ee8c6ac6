"""Our statistics against scipy, statsmodels and scikit-learn, on seeded random tables."""

import random

import pytest
from helpers.runs import LABEL, SUPPORT, make_run

from ticketproof.metrics.labels import INVALID
from ticketproof.metrics.statistics import mcnemar, paired_interval, wilson


def tables(count=200):
    """Successes and trials, small and large, even and lopsided."""
    rng = random.Random(17)
    for _ in range(count):
        trials = rng.randint(1, rng.choice([5, 50, 2000, 20_000]))
        near_half = min(trials, trials // 2 + rng.randint(0, int(2 * trials**0.5)))
        yield rng.choice([0, trials, rng.randint(0, trials), near_half, near_half]), trials


def test_known_p_values():
    assert mcnemar(7, 4) == mcnemar(4, 7) == pytest.approx(2 * (1 + 11 + 55 + 165 + 330) / 2**11)
    assert mcnemar(0, 0) == mcnemar(3, 3) == mcnemar(1, 0) == 1
    assert mcnemar(0, 6) == pytest.approx(1 / 32)


def test_mcnemar_and_wilson_agree_with_scipy():
    from scipy.stats import binomtest

    for successes, trials in tables():
        test = binomtest(successes, trials)
        assert mcnemar(successes, trials - successes) == pytest.approx(test.pvalue, 1e-8, 1e-300)
        assert wilson(successes / trials, trials) == pytest.approx(
            tuple(test.proportion_ci(method="wilson"))
        )


@pytest.mark.slow
def test_mcnemar_and_wilson_agree_with_statsmodels():
    from statsmodels.stats.contingency_tables import mcnemar as reference
    from statsmodels.stats.proportion import proportion_confint

    for fixed, changes in tables():
        p_value = reference([[9, fixed], [changes - fixed, 4]], exact=True).pvalue
        assert mcnemar(fixed, changes - fixed) == pytest.approx(p_value, 1e-8, 1e-300)
        interval = proportion_confint(fixed, changes, method="wilson")
        assert wilson(fixed / changes, changes) == pytest.approx(interval, abs=1e-12)


@pytest.mark.parametrize("pairs", [24, 100])
@pytest.mark.parametrize(("up", "down"), [(0.1, 0.1), (0.08, 0.02), (0.5, 0.01), (0.3, 0.4)])
def test_the_paired_interval_covers_the_true_difference(pairs, up, down):
    from scipy.stats import multinomial

    every = [(f, b, pairs - f - b) for f in range(pairs + 1) for b in range(pairs + 1 - f)]
    covering = [
        table
        for table in every
        for low, high in [paired_interval(*table[:2], pairs)]
        if low <= up - down <= high
    ]
    coverage = multinomial(pairs, [up, down, 1 - up - down]).pmf(covering).sum()
    assert coverage > 0.94
    assert coverage < 0.98 or pairs * (up + down) < 10  # it is cautious when few tickets change


@pytest.mark.slow
def test_precision_recall_and_f1_agree_with_scikit_learn():
    from sklearn.metrics import precision_recall_fscore_support

    rng = random.Random(17)
    wanted = rng.choices(["P01", "P02", "P03"], k=200)
    given = [rng.choice([label, "P01", "unknown", INVALID]) for label in wanted]
    answers = [SUPPORT.render(LABEL | {"product": label}) for label in given]
    run = make_run(answers, labels=[LABEL | {"product": label} for label in wanted])
    scores = run.totals.field_scores["product"]
    labels = [score.label.strip('"') for score in scores.labels]
    options = {"labels": labels, "zero_division": 0}
    *_, f1, support = precision_recall_fscore_support(wanted, given, **options)
    assert [score.f1 for score in scores.labels] == pytest.approx(list(f1))
    assert [score.expected for score in scores.labels] == list(support)
    macro = precision_recall_fscore_support(wanted, given, average="macro", **options)
    assert scores.macro() == pytest.approx(macro[:3])
