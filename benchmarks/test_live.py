"""`fitted` away from clean tickets: `pytest benchmarks/test_live.py -s`. It prints its figures."""

import json
import random
import shutil
import time
from itertools import count
from statistics import fmean

import pytest

from ticketproof import Classifier, Settings
from ticketproof.data.audit import audit
from ticketproof.suite import load_suite

QUOTE = "\n\nOn Mon, 4 Mar, Support wrote:\n> Your order has been shipped."


@pytest.fixture
def variant(shared, tmp_path):
    """A public suite's contract, with the splits that are given."""
    numbers = count()

    def make(name, options="", **splits):
        (folder := tmp_path / str(next(numbers))).mkdir()
        shutil.copyfile(shared / "data" / name / "schema.json", folder / "schema.json")
        (folder / "suite.toml").write_text(options)
        for split, rows in splits.items():
            (folder / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return folder

    return make


@pytest.fixture
def rows(shared):
    def read(name, split):
        return list(
            map(json.loads, (shared / f"data/{name}/{split}.jsonl").read_bytes().splitlines())
        )

    return read


def judged(folder, rows, suffix=""):
    """For each row, whether it is exact and whether it is accepted."""
    with Classifier(folder, "fitted") as classifier:
        found = classifier.classify_many(row["text"] + suffix for row in rows)
    assert not any(each.error for each in found)
    return [
        (p.fields == row["expected"], not p.needs_review)
        for p, row in zip(found, rows, strict=True)
    ]


def test_tickets_that_fit_no_label(variant, rows):
    test = rows("mattress", "test")
    results = judged(variant("mattress", dev=rows("mattress", "dev")), test)
    in_scope = [ok for (_, ok), row in zip(results, test, strict=True) if row["expected"]["intent"]]
    print(f"\naccepts {fmean(in_scope):.1%} of the {len(in_scope)} tickets in scope")


def test_the_promise_after_calibration(variant, rows):
    for seed in range(20):
        live = random.Random(seed).sample(test := rows("mattress", "test"), len(test))
        folder = variant(
            "mattress", "precision = 0.9", dev=rows("mattress", "dev"), calibration=live[:150]
        )
        accepted = [exact for exact, ok in judged(folder, live[150:]) if ok]
        print(f"\ndraw {seed}: {sum(accepted)} exact of {len(accepted)} accepted", end="")


def test_no_labels(variant, rows):
    results = judged(variant("banking77"), rows("banking77", "test"))
    print(f"\nexact {fmean(exact for exact, _ in results):.1%}")


@pytest.mark.parametrize("name", ["mattress", "payments", "hotels"])
def test_a_quoted_reply(variant, rows, name):
    folder, test = variant(name, dev=rows(name, "dev")), rows(name, "test")
    plain, quoted = (
        fmean(exact for exact, _ in judged(folder, test, each)) for each in ("", QUOTE)
    )
    print(f"\nexact {plain:.1%}, and {quoted:.1%} with a quoted reply")


def test_audit(variant, rows):
    found = []
    for seed in range(100, 110):
        draw, dev = random.Random(seed), rows("mattress", "dev")
        labels, flipped = {row["expected"]["intent"] for row in dev}, draw.sample(dev, 20)
        for row in flipped:
            row["expected"]["intent"] = draw.choice(sorted(labels - {row["expected"]["intent"]}))
        suspects = audit(load_suite(variant("mattress", dev=dev)), Settings()).suspect_labels
        found.append(len({each.id for each in suspects[:20]} & {row["id"] for row in flipped}))
    print(f"\nof 20 flipped labels, the first 20 suspects hold {found}: {fmean(found):.1f}")


def test_a_refit(variant, rows):
    dev, seconds = rows("banking77", "dev"), []
    for part in (dev[:-100], dev):
        started = time.perf_counter()
        Classifier(variant("banking77", dev=part)).close()
        seconds.append(time.perf_counter() - started)
    print(f"\nfit {seconds[0]:.0f} s, refit {seconds[1]:.0f} s: {seconds[1] / seconds[0]:.2f}")
