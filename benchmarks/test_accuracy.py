"""The learning modes on every suite, fitted afresh: `pytest benchmarks/test_accuracy.py`.

The benchmark times answering. Accuracy, refusal and the time to fit are printed as it goes.
"""

import json
import shutil
import time
from collections import Counter
from contextlib import closing

import pytest

from ticketproof.backends import open_backend
from ticketproof.metrics.run import Row
from ticketproof.metrics.table import Totals
from ticketproof.modes import open_mode
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

SUITES = ["banking77", "ten_an_intent", "complaints", "hotels", "payments", "mattress", "tags"]
SUITES += ["support", "dossiers"]


@pytest.fixture(params=SUITES)
def suite(request, tmp_path):
    if request.param in ("support", "dossiers"):
        return load_suite(request.param)
    data = request.getfixturevalue("shared") / "data"
    if request.param == "ten_an_intent":
        return load_suite(first_ten_of_each(data / "banking77", tmp_path / request.param))
    return load_suite(data / request.param)


def first_ten_of_each(source, folder):
    folder.mkdir()
    for name in ("schema.json", "test.jsonl"):
        shutil.copyfile(source / name, folder / name)
    seen = Counter()
    with (folder / "dev.jsonl").open("wb") as file:
        for line in (source / "dev.jsonl").read_bytes().splitlines(keepends=True):
            seen[intent := json.loads(line)["expected"]["intent"]] += 1
            if seen[intent] <= 10:
                file.write(line)
    return folder


@pytest.mark.parametrize("name", ["majority", "tfidf", "fitted"])
def test_mode(benchmark, capsys, suite, name):
    benchmark.group, tickets = suite.name, suite.read("test")
    with closing(open_backend(Settings())) as backend:
        mode = open_mode(name, suite, backend, Settings())
        start = time.perf_counter()
        notes = mode.prepare()
        fitting, size = time.perf_counter() - start, mode.batch_size()
        batches = [[t.text for t in tickets[i : i + size]] for i in range(0, len(tickets), size)]
        answers = benchmark.pedantic(lambda: [a for b in batches for a in mode.answer(b)])
    rows = [Row.judged(*pair, suite.contract) for pair in zip(tickets, answers, strict=True)]
    totals = Totals(rows, suite.contract)
    lines = [
        f"fitted in {fitting:.1f} s; {1000 * benchmark.stats['mean'] / len(rows):.2f} ms a ticket"
    ]
    for figure, rate in totals.rates.items():
        if figure in ("exact", "coverage", "precision") or figure.startswith("fields."):
            low, high = rate.interval
            lines.append(f"{figure} {rate.value:.1%} ({low:.1%} to {high:.1%}) of {rate.total}")
    lines += [f"{n} {v:.1%}" for n, v in totals.values.items() if n.startswith("micro_f1.tags")]
    if "calibration_error" in totals.values:
        lines.append(f"calibration error {totals.values['calibration_error']:.1%}")
    with capsys.disabled():
        print(f"\n{suite.name}, {name}", *lines, *notes, sep="\n  ")
    assert totals.rates["schema_valid"].value == 1
