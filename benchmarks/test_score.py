"""`ticketproof score` with its reports, as a process: `pytest -s benchmarks/test_score.py`."""

import json
import os
import random
import subprocess
import sys

import pytest

ANSWERS = 100_000
SCHEMA = {
    "type": "object",
    "properties": {
        "amount": {"type": ["number", "null"], "minimum": 0},
        "currency": {"enum": ["GBP", "USD", "EUR", None]},
        "company": {"type": ["string", "null"], "maxLength": 60},
    },
    "required": ["amount", "currency", "company"],
    "additionalProperties": False,
}


def write_inputs(folder, tickets, modes):
    """No two labels or answers are alike, so nothing is gained by remembering a verdict."""
    rng = random.Random(0)
    (folder / "schema.json").write_text(json.dumps(SCHEMA))
    with (folder / "test.jsonl").open("w") as suite, (folder / "made.jsonl").open("w") as made:
        for number in range(tickets):
            label = {"amount": number / 4, "currency": "EUR", "company": f"Shop {number}"}
            text = f"Shop {number} took {number / 4} euros from my card. " * 5
            ticket = {"id": number, "text": text, "expected": label, "family": number % 8}
            print(json.dumps(ticket), file=suite)
            for mode in modes:
                change = rng.choice([{}, {}, {}, {"amount": rng.random()}, {"currency": "euro"}])
                raw = rng.choice(["", "", "", "", "Sure: "]) + json.dumps(label | change)
                row = {"id": number, "mode": mode, "raw": raw, "finish_reason": "stop"}
                print(json.dumps(row | {"seconds": rng.random()}), file=made)


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory in Linux's unit")
@pytest.mark.parametrize("modes", [["constrained"], ["free", "constrained"]], ids=len)
def test_score(benchmark, tmp_path, modes):
    write_inputs(tmp_path, ANSWERS // len(modes), modes)
    command = [sys.executable, "-m", "ticketproof", "score", ".", "made.jsonl"]

    def score():
        process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        assert process.returncode == 0
        return usage

    usage = benchmark.pedantic(score, rounds=3)
    benchmark.extra_info["cpu_seconds"] = round(usage.ru_utime + usage.ru_stime, 2)
    benchmark.extra_info["peak_megabytes"] = usage.ru_maxrss // 1024
    print(benchmark.extra_info)
    runs = json.loads((tmp_path / "reports" / "summary.json").read_text())["runs"]
    assert sum(run["total"] for run in runs) == ANSWERS
