"""Several xdist workers, here or on other hosts, give what one process gives."""

import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest
from helpers.project import ENVIRONMENT, TEST_FILE, B, Project

from ticketproof.plugin import workers

SOCKET_SERVER = [sys.executable, "-um", "execnet.script.socketserver", "127.0.0.1:0"]


@pytest.fixture
def project(tmp_path):
    project = Project(tmp_path / "project", tickets=24)
    project.script({1: B, 2: "\ud800", 3: "CUT"}, batch=3)
    return project


def findings(project):
    rows = [(row["id"], row["raw"], row["finish_reason"]) for row in project.rows]
    return rows, project.counts, project.baseline.read_bytes()


@contextmanager
def hosts(project):
    """Two socket workers on loopback, each in a checkout of its own that has no baseline."""
    with ExitStack() as stack:
        checkouts, options = [project.folder.with_name(name) for name in ("east", "west")], []
        for checkout in checkouts:
            shutil.copytree(
                project.folder, checkout, ignore=shutil.ignore_patterns("__*", "reports")
            )
            server = subprocess.Popen(
                SOCKET_SERVER,
                cwd=checkout,
                env=os.environ | ENVIRONMENT | {"TICKETPROOF_CACHE": f"{checkout}-cache"},
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            port = re.search(r"(\d+)\)", server.stdout.readline())[1]
            options.append(f"--tx=socket=127.0.0.1:{port}//chdir={checkout}")
        yield checkouts, ["--dist=load", *options]


@pytest.mark.slow
def test_serial_local_and_remote_workers_agree(project):
    project.pytest("--snapshot-update")
    serial = findings(project)

    project.baseline.unlink()
    result = project.spawn("-n2", "--snapshot-update", CUDA_VISIBLE_DEVICES="3,5")
    assert findings(project) == serial
    assert sorted(map(len, result.batches)) == [3] * 8
    assert sorted(call["gpus"] for call in result.events("prepare")) == ["3", "5"]
    assert "scripted on abacus" in result.output

    project.baseline.unlink()
    with hosts(project) as (checkouts, options):
        project.spawn(*options, "--snapshot-update")
    assert findings(project) == serial
    for checkout in checkouts:
        assert '"answer"' in (checkout / "calls.jsonl").read_text()
        assert not list(checkout.glob("tests/__snapshots__")) + list(checkout.glob("reports"))


@pytest.mark.slow
def test_a_killed_worker_costs_one_ticket_and_no_snapshot(project):
    project.script(batch=3)
    project.pytest("--snapshot-update")
    before = project.baseline.read_bytes()
    project.script({6: "DIE"}, batch=3)
    result = project.spawn("-n2", "--snapshot-update")
    assert (result.status, "1 failed, 23 passed" in result.output) == (1, True)
    assert [row["error"] for row in project.rows if row["error"]] == ["its worker died"]
    assert not project.summary["complete"]
    assert project.baseline.read_bytes() == before


@pytest.mark.slow
def test_remote_workers_use_the_controllers_baseline_and_outlive_a_lost_host(project):
    project.script({23: B}, batch=3)
    project.pytest("--snapshot-update")
    project.script({0: "DIE", 3: "DIE"}, batch=3)  # the first two batches go to different hosts
    with hosts(project) as ((east, _), options):
        (east / "died").touch()
        result = project.spawn(*options)
    assert (result.status, "2 failed, 22 passed" in result.output) == (1, True)
    assert "differs from the baseline" in result.output
    assert (project.counts["total"], project.counts["errors"]) == (24, 1)


@pytest.mark.slow
def test_a_host_with_another_checkout_is_refused(project):
    with hosts(project) as ((_, west), options):
        (west / "triage/prompt.txt").write_text("Be brief.")
        (west / "triage/dev.jsonl").touch()
        result = project.spawn(*options)
    assert result.status == 2
    assert "checkout differs from this one in the prompt and dev of" in result.output


@pytest.mark.slow
def test_a_model_that_cannot_load_is_one_message(project):
    project.script(refuse="prepare")
    result = project.spawn("-n2")
    assert (result.status, result.output.count("the model is corrupt")) == (2, 1)
    assert not (project.folder / "reports").exists()


@pytest.mark.slow
def test_stopping_at_the_first_failure_keeps_the_totals_whole(project):
    result = project.spawn("-n2", "-x")
    assert (result.status, project.counts["total"]) == (1, 24)
    assert not project.summary["complete"]


def test_the_workers_of_a_host_divide_its_cores_and_gpus(monkeypatch):
    monkeypatch.setattr(workers, "_cores", lambda: 8)
    monkeypatch.setitem(sys.modules, "torch", None)
    shares = []
    for rank in range(3):
        monkeypatch.setattr(os, "environ", {"CUDA_VISIBLE_DEVICES": "4,7"})
        workers.take_share(rank, 3, "auto")
        shares.append((os.environ["OMP_NUM_THREADS"], os.environ["CUDA_VISIBLE_DEVICES"]))
    assert shares == [("3", "4"), ("3", "7"), ("2", "4")]

    chosen = {"CUDA_VISIBLE_DEVICES": "4,7", "OMP_NUM_THREADS": "5"}
    monkeypatch.setattr(os, "environ", dict(chosen))
    workers.take_share(0, 3, "cuda:1")
    assert os.environ == chosen


@pytest.mark.slow
@pytest.mark.parametrize("dist", ["load", "loadfile", "loadgroup"])
def test_a_batch_is_computed_once_beside_the_users_other_tests(project, dist):
    project.script(batch=3)
    project.write("tests/test_other.py", "def test_a(): pass\ndef test_b(): pass\n")
    project.write(
        "tests/test_triage.py", TEST_FILE + TEST_FILE.replace("test_ticket", "test_again")
    )
    result = project.spawn("-n2", f"--dist={dist}", "--ticket-no-cache")
    assert (result.status, "50 passed" in result.output) == (0, True)
    assert (len(result.batches), project.counts["total"]) == (8, 24)


@pytest.mark.slow
def test_losing_every_host_still_gives_totals(project):
    project.script({0: "DIE", 3: "DIE"}, batch=3)
    with hosts(project) as (_, options):
        result = project.spawn(*options)
    assert (result.status, "INTERNALERROR" in result.output) == (1, False)
    assert (project.counts["total"], project.counts["errors"]) == (24, 24)


@pytest.mark.slow
def test_a_worker_that_dies_before_any_report_still_leaves_totals(project):
    dying = "import os, pytest\n@pytest.fixture(autouse=True)\ndef die(): os._exit(1)"
    project.write("tests/conftest.py", dying)
    assert project.spawn("-n1", "--max-worker-restart=0").status == 1
    assert project.counts["errors"] == project.counts["total"] == 24
