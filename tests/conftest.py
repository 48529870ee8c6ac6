"""`pytest -m gpu` starts at once, and needs no torch when its answers are cached."""


def pytest_ignore_collect(collection_path, config):
    """Deselection comes after importing every test module, and some of them import torch."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return b"mark.gpu" not in collection_path.read_bytes() or None
    return None
