"""The API, `classify` and `init`: `pytest benchmarks/test_api.py`. Needs the default models."""

import csv
import random
import sys
import time
from contextlib import closing, nullcontext, suppress
from itertools import cycle, islice

import psutil
import pytest

from ticketproof import Classifier, Settings
from ticketproof.backends import open_backend
from ticketproof.data.classify import Job, classify_file
from ticketproof.data.readers import Export
from ticketproof.modes import open_mode
from ticketproof.suite import load_suite

SUITE = load_suite("support")
TEXTS = [ticket.text for ticket in SUITE.read("test")]
ROWS = {"fitted": 960, "constrained": 96}
FORMS = {
    "plain": "{}",
    "html": '<html><head><meta charset="utf-8"><style>p.MsoNormal {{margin:0cm; font-size:11.0pt}}'
    '</style></head><body lang="EN-GB"><div class="WordSection1"><p class="MsoNormal">{}<o:p></o:p>'
    '</p><p class="MsoNormal"><o:p>&nbsp;</o:p></p></div></body></html>',
}
SIZES = [(10_000, "plain"), (100_000, "plain"), (100_000, "html")]


def write_csv(path, rows):
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["text", "category"])
        writer.writerows(rows)
    return path


def numbered(count):
    """All different, so that nothing can be answered from memory."""
    return [f"{text} (ref. {n})" for n, text in enumerate(islice(cycle(TEXTS), count))]


def peak_megabytes(*arguments):
    process = psutil.Popen([sys.executable, "-m", "ticketproof", *map(str, arguments)])
    peak = 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        with suppress(psutil.TimeoutExpired):
            process.wait(0.02)
    assert process.returncode == 0
    return peak >> 20


@pytest.mark.benchmark(group="one warm ticket through the API")
@pytest.mark.parametrize("mode", ["fitted", "tfidf", "constrained"])
def test_one_warm_ticket(benchmark, mode):
    texts = cycle(numbered(5000))
    with Classifier(SUITE, mode) as classifier:
        result = benchmark.pedantic(
            lambda: classifier.classify(next(texts)), rounds=48, warmup_rounds=2
        )
    assert result.fields


@pytest.mark.parametrize("mode", ROWS)
def test_the_engine_alone(benchmark, mode):
    benchmark.group, texts = f"{ROWS[mode]} tickets, {mode}", numbered(ROWS[mode])
    with closing(open_backend(Settings())) as backend:
        engine = open_mode(mode, SUITE, backend, Settings())
        engine.prepare()
        size = engine.batch_size()
        batches = [texts[start : start + size] for start in range(0, len(texts), size)]
        answers = benchmark.pedantic(lambda: list(map(engine.answer, batches)), rounds=3)
    assert answers[-1][-1].finish_reason == "eos"


@pytest.mark.parametrize("mode", ROWS)
def test_classify_from_file_to_file(benchmark, mode, tmp_path, monkeypatch):
    """Like the engine's, the time is without loading the model."""
    benchmark.group = f"{ROWS[mode]} tickets, {mode}"
    source = write_csv(tmp_path / "new.csv", ([text] for text in numbered(ROWS[mode])))
    job = Job(SUITE, Export(source), tmp_path / "out.csv")
    with Classifier(SUITE, mode) as warm:
        monkeypatch.setattr("ticketproof.data.classify.Classifier", lambda *_: nullcontext(warm))
        done = benchmark.pedantic(classify_file, [job], rounds=3)
    assert (done.rows, done.errors) == (ROWS[mode], 0)


@pytest.mark.benchmark(group="whole commands")
@pytest.mark.parametrize(("rows", "form"), SIZES)
def test_classify_memory(benchmark, rows, form, tmp_path):
    source = write_csv(
        tmp_path / "new.csv", ([FORMS[form].format(text)] for text in numbered(rows))
    )
    command = ["classify", "support", source, "-o", tmp_path / "out.csv", "--mode", "tfidf"]
    print(f"peak: {benchmark.pedantic(peak_megabytes, command)} MiB")


@pytest.mark.benchmark(group="whole commands")
@pytest.mark.parametrize(("rows", "form"), SIZES)
def test_init(benchmark, rows, form, tmp_path):
    """Tickets of 100 words, and one of a megabyte."""
    rng, words = random.Random(0), " ".join(TEXTS).split()
    texts = (" ".join(rng.choices(words, k=100 if n else 200_000)) for n in range(rows))
    texts = map(FORMS[form].format, texts)
    source = write_csv(tmp_path / "export.csv", ([text, rng.choice("abcdef")] for text in texts))
    command = ["init", tmp_path / "suite", "--from", source, "--text=text", "--label=category"]
    print(f"peak: {benchmark.pedantic(peak_megabytes, command)} MiB")


@pytest.mark.benchmark(group="whole commands")
@pytest.mark.parametrize("rows", [300, 3000])
def test_the_decoders_memory(benchmark, rows, shared, tmp_path):
    suite = shared / "data" / "banking77"
    tickets = load_suite(suite).read("test")[:rows]
    source = write_csv(tmp_path / "new.csv", ([ticket.text] for ticket in tickets))
    command = ["classify", suite, source, "-o", tmp_path / "out.csv", "--mode", "constrained"]
    print(f"peak: {benchmark.pedantic(peak_megabytes, command)} MiB")


def instant(text):
    return {"category": "technical", "priority": "high", "product": "P02"}


def remote(text):
    time.sleep(0.2)
    return instant(text)


@pytest.mark.parametrize(
    ("function", "concurrency", "calls"), [(instant, 1, 1000), (remote, 32, 32)]
)
def test_a_function(benchmark, function, concurrency, calls):
    with Classifier("support", function, Settings(concurrency=concurrency)) as classifier:
        results = benchmark(classifier.classify_many, ["Hello."] * calls)
    assert not any(result.error for result in results)
