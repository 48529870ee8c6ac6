import hashlib
import re

import pytest

from ticketproof.backends import store
from ticketproof.backends.store import LockedFile, LockedModel, locked_models, obtain
from ticketproof.errors import TicketproofError

WEIGHTS = b"weights"
FILE = LockedFile("model.safetensors", len(WEIGHTS), hashlib.sha256(WEIGHTS).hexdigest())
MODEL = LockedModel("small", "chat", "owner/Small", "0" * 40, (FILE,))


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """The contents that downloads will bring, one after another."""
    contents = []

    def download(*_):
        path = store.local_path(MODEL, FILE)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.pop(0))

    monkeypatch.setenv("TICKETPROOF_MODELS", str(tmp_path))
    monkeypatch.setattr(store, "locked_models", lambda: {"small": MODEL})
    monkeypatch.setattr(store, "_download", download)
    return contents


def test_every_locked_file_is_pinned():
    for model in locked_models().values():
        assert re.fullmatch("[0-9a-f]{40}", model.revision)
        assert all(re.fullmatch("[0-9a-f]{64}", f.sha256) and f.size for f in model.files)


def test_a_warm_run_neither_downloads_nor_hashes(hub, monkeypatch):
    hub.append(WEIGHTS)
    first = obtain("small")
    monkeypatch.delattr(hashlib, "file_digest")
    assert obtain("owner/Small") == first
    assert first.files[0].read_bytes() == WEIGHTS


def test_a_file_corrupted_later_is_refused_by_name(hub):
    hub.append(WEIGHTS)
    path = obtain("small").files[0]
    path.write_bytes(b"weighty")
    with pytest.raises(TicketproofError, match=r"model\.safetensors of small.*Delete"):
        obtain("small")


def test_a_bad_download_is_not_kept(hub):
    hub.extend([b"weighty", WEIGHTS])
    with pytest.raises(TicketproofError, match="was not kept"):
        obtain("small")
    assert obtain("small").files[0].read_bytes() == WEIGHTS


def test_a_folders_digest_follows_its_files(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"one")
    before = obtain(str(tmp_path)).digest()
    (tmp_path / "model.safetensors").write_bytes(b"other")
    assert obtain(str(tmp_path)).digest() != before


def test_an_unknown_name_lists_the_locked_ones():
    with pytest.raises(TicketproofError, match="smollm2-360m"):
        obtain("smolm")


def test_pickled_weights_are_not_loaded(tmp_path):
    (tmp_path / "pytorch_model.bin").touch()
    with pytest.raises(TicketproofError, match=r"no \.safetensors"):
        obtain(str(tmp_path))


def test_an_interrupted_download_of_shards_is_resumed(tmp_path, monkeypatch):
    home, shards = tmp_path / "models--owner--big", ["00001", "00002"]
    (folder := home / "snapshots/abc").mkdir(parents=True)
    (home / "refs").mkdir()
    (home / "refs/main").write_text("abc")

    def download(*_):
        (folder / f"model-{shards.pop()}-of-00002.safetensors").write_bytes(WEIGHTS)
        return folder

    monkeypatch.setenv("TICKETPROOF_MODELS", str(tmp_path))
    monkeypatch.setattr(store, "_download", download)
    download()
    assert len(obtain("owner/big").files) == len(obtain("owner/big").files) == 2
