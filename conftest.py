"""What the project's own tests share. The experiment itself needs only the plugin."""

import re
from pathlib import Path

import pytest

import ticketproof.backends.local.hardware  # noqa: F401  (sets up OpenMP before a test loads torch)

pytest_plugins = ["pytester"]


def pytest_configure(config):
    if config.option.markexpr != "gpu":
        from hypothesis import settings

        settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50)
        settings.load_profile("quick")


def pytest_ignore_collect(collection_path, config):
    """Keep `-m gpu` from importing the other tests, some of which import torch."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return b"mark.gpu" not in collection_path.read_bytes() or None
    return None


@pytest.fixture(autouse=True)
def private_cache(request, monkeypatch, tmp_path_factory):
    """Only the experiment may use the real cache folder or write a job summary."""
    if not request.node.get_closest_marker("gpu"):
        monkeypatch.setenv("TICKETPROOF_CACHE", str(tmp_path_factory.mktemp("cache")))
        for name in ("GITHUB_STEP_SUMMARY", "CI", "PYTEST_XDIST_WORKER"):  # inner runs read them
            monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parent.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the public data is not in ../shared")
    return folder


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a random-weight Llama with a small tokenizer and a chat template."""
    from helpers.tiny import save_model

    return save_model(tmp_path_factory.mktemp("models") / "tiny-llama")


def pytest_collection_modifyitems(config, items):
    """`-m "not gpu"` stays quick and offline: these markers must be asked for by name."""
    unasked = {"real", "slow", "device"} - set(re.findall(r"\w+", config.option.markexpr))
    left_out = {item for item in items if unasked & {mark.name for mark in item.iter_markers()}}
    if left_out:
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]
