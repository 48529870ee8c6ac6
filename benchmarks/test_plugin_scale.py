"""What pytest and the plugin cost around a model: `pytest benchmarks/test_plugin_scale.py -s`.

A scripted backend answers at once, and every answer is compared with a recorded baseline.
CPU time is given for each process, since the controller's is the one that cannot be divided.
"""

import json

import pytest
from helpers.project import Project

METER = """
import json, time, psutil

def pytest_unconfigure(config):
    role = "worker" if hasattr(config, "workerinput") else "controller"
    usage = [role, time.process_time(), psutil.Process().memory_info().rss]
    with open("usage.jsonl", "a") as file:
        print(json.dumps(usage), file=file)
"""


@pytest.mark.benchmark(group="pytest with a backend that answers at once")
@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("tests", [1, 10_000, 100_000], ids="{}_tests".format)
def test_overhead(benchmark, tmp_path, tests, workers):
    project = Project(tmp_path, tests)
    project.script(batch=32)
    assert project.spawn("--snapshot-update").status == 0
    project.write("conftest.py", METER)
    arguments = ["-q", f"-n{workers}", "--ticket-no-cache", "--ticket-require-baseline"]
    result = benchmark.pedantic(project.spawn, arguments, rounds=1)
    assert f"{tests} passed" in result.output
    usage = list(map(json.loads, (tmp_path / "usage.jsonl").read_text().splitlines()))
    benchmark.extra_info["usage"] = usage
    for role, seconds, memory in usage:
        print(f"\n{tests} tests, -n{workers}, {role}: {seconds:.1f} s of CPU, {memory >> 20} MB")
