"""`bootstrap.py`, with the commands that it would run written down instead."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest


@pytest.fixture
def script(pytestconfig, tmp_path, monkeypatch):
    for name in ("bootstrap.py", "pyproject.toml"):
        shutil.copy(pytestconfig.rootpath / name, tmp_path)
    spec = importlib.util.spec_from_file_location("bootstrap", tmp_path / "bootstrap.py")
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    monkeypatch.setenv("PATH", str(tmp_path))  # which has no nvidia-smi
    monkeypatch.delenv("BOOTSTRAP_CUDA", raising=False)
    return script


def set_up(script, monkeypatch, failing=None, **system):
    commands = []

    def call(command):
        commands.append(line := " ".join(map(str, command)))
        script.PROGRAMS.mkdir(exist_ok=True)
        (script.PROGRAMS / ("python.exe" if os.name == "nt" else "python")).touch(0o755)
        return bool(failing and failing in line)

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "call", call)
        patch.setattr(script, "sys", type("sys", (), vars(sys) | {"platform": "linux"} | system))
        script.set_up()
    return "\n".join(commands)


def test_it_installs_once_and_again_when_the_project_changes(script, monkeypatch):
    assert ".[dev]" in set_up(script, monkeypatch)
    assert not set_up(script, monkeypatch)
    with (script.ROOT / "pyproject.toml").open("a") as project:
        project.write("\n")
    assert ".[dev]" in set_up(script, monkeypatch)


def test_an_unfinished_install_is_redone_from_nothing(script, monkeypatch):
    with pytest.raises(SystemExit, match="install failed"):
        set_up(script, monkeypatch, failing=".[dev]")
    (half := script.VENV / "half-installed").mkdir()
    assert ".[dev]" in set_up(script, monkeypatch)
    assert not half.exists()


def test_linux_takes_cuda_only_for_a_gpu_or_on_request(script, monkeypatch):
    with pytest.raises(SystemExit, match="BOOTSTRAP_CUDA=1"):
        set_up(script, monkeypatch, failing="+cpu")
    assert "+cpu" in set_up(script, monkeypatch)
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert "+cpu" not in set_up(script, monkeypatch, platform="darwin")
    monkeypatch.setenv("BOOTSTRAP_CUDA", "1")
    assert "+cpu" not in set_up(script, monkeypatch)


def test_new_pins_bring_a_new_install(script, monkeypatch):
    monkeypatch.setenv("PIP_CONSTRAINT", str(pins := script.ROOT / "pins.txt"))
    for version in ("1", "2"):
        pins.write_text(f"rich=={version}")
        assert ".[dev]" in set_up(script, monkeypatch)
        assert not set_up(script, monkeypatch)


def test_a_system_that_torch_has_no_wheel_for_is_named(script, monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    with pytest.raises(SystemExit, match="no wheel for an Intel Mac"):
        set_up(script, monkeypatch, platform="darwin")
    with pytest.raises(SystemExit, match="no wheel for Python"):
        set_up(script, monkeypatch, version_info=(3, 15, 0))
    assert not script.VENV.exists()


def write_program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.skipif(os.name != "posix", reason="uses a shell script")
def test_a_new_gpu_brings_the_cuda_build(script, monkeypatch):
    write_program(script.ROOT / "nvidia-smi", "echo No devices were found")
    assert "+cpu" in set_up(script, monkeypatch)
    write_program(script.ROOT / "nvidia-smi", "echo GPU 0: NVIDIA GeForce RTX 3090")
    commands = set_up(script, monkeypatch)
    assert ".[dev]" in commands
    assert "+cpu" not in commands


@pytest.mark.skipif(os.name != "posix", reason="uses a shell script")
def test_your_own_venv_is_left_alone_and_pytest_gets_the_arguments(script):
    write_program(script.PROGRAMS / "pytest", 'printf "%s|" "$@"; exit 3')
    done = subprocess.run([sys.executable, script.__file__, "-m", "not gpu"], capture_output=True)
    assert (done.returncode, done.stdout) == (3, b"-m|not gpu|")
    assert list(script.VENV.iterdir()) == [script.PROGRAMS]
