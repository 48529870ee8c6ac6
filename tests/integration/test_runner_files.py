"""The promises of docs/runner.md, held against the Compose file, the pins and the workflows."""

import json
import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from ticketproof.backends.store import local_path, locked_models, models_folder

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def compose():
    if not shutil.which("docker-compose"):
        pytest.skip("docker-compose is not on PATH")
    command = ["docker-compose", "-f", ROOT / "docker/compose.yaml", "config", "--format=json"]
    user = {"HOST_UID": "1234", "HOST_GID": "5678"}
    return json.loads(subprocess.check_output(command, env=os.environ | user, timeout=120))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["acquire", "tests", "gpu", "server"])
def test_every_service_is_confined(compose, name):
    service = compose["services"][name]
    assert service["read_only"]
    assert service["user"] == "1234:5678"
    assert service["cap_drop"] == ["ALL"]
    assert service["security_opt"] == ["no-new-privileges:true"]
    assert service["deploy"]["resources"]["limits"].keys() == {"cpus", "memory", "pids"}
    assert "ports" not in service
    online = not all(compose["networks"][n].get("internal") for n in service["networks"])
    assert online == (name == "acquire")
    writable = [Path(v["source"]).name for v in service["volumes"] if not v.get("read_only")]
    assert writable == {"acquire": ["models"], "gpu": ["reports"]}.get(name, [])


@pytest.mark.slow
def test_the_server_reads_the_file_that_acquire_fetches(compose):
    model = locked_models()["qwen2.5-7b-gguf"]
    first_shard = local_path(model, model.files[0]).relative_to(models_folder())
    assert f"/models/{first_shard.as_posix()}" in compose["services"]["server"]["command"]


def test_the_images_pins_satisfy_the_project():
    lines = (ROOT / "docker/requirements.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for needed in map(
        Requirement, project["dependencies"] + project["optional-dependencies"]["dev"]
    ):
        assert pins[canonicalize_name(needed.name)] in needed.specifier, needed


@pytest.mark.parametrize("path", sorted(ROOT.glob(".github/workflows/*")), ids=lambda p: p.name)
def test_no_workflow_sends_a_fork_to_the_runner(path):
    workflow = yaml.load(path.read_bytes(), yaml.BaseLoader)  # which leaves the key `on` a string
    assert workflow["permissions"] == {"contents": "read"}
    assert workflow["on"].keys() <= {"push", "pull_request", "workflow_dispatch"}
    for job in workflow["jobs"].values():
        if "self-hosted" in job["runs-on"] and "pull_request" in workflow["on"]:
            assert "head.repo.full_name == github.repository" in job["if"]
