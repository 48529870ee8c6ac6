"""Any text survives the baseline file, and stays on its own line there."""

from hypothesis import example, given
from hypothesis import strategies as st

from ticketproof.answer import Answer
from ticketproof.snapshots.file import (
    Setup,
    Snapshot,
    SnapshotFile,
    read_snapshots,
    snapshot_path,
    write_snapshots,
)
from ticketproof.suite import Ticket

SETUP = Setup("p", "s", 128, "w", "bfloat16")
texts = st.text(st.characters() | st.sampled_from("\r\n\\'\"\ud800\u2028\x1b #:"))
setups = st.sampled_from([SETUP, Setup("q", "s", 64), Setup("p", "s", 128, "w", "float32")])
answers = st.builds(
    Answer,
    texts,
    st.sampled_from(["eos", "length"]),
    token_ids=st.none() | st.lists(st.integers(0, 99)).map(tuple),
)
tickets = st.builds(Ticket, texts.filter(bool), texts, st.just({"topic": "é"}))


@given(st.lists(st.builds(Snapshot, tickets, answers, setups), min_size=1, max_size=3))
@example([Snapshot(Ticket("(all tickets)", "\n# ---\n# name: x", {}), Answer("", "eos"), SETUP)])
def test_round_trip(tmp_path_factory, entries):
    path = tmp_path_factory.getbasetemp() / "round-trip"
    baseline = SnapshotFile(
        "model", {"type": "object"}, {entry.ticket.id: entry for entry in entries}
    )
    write_snapshots(path, baseline)
    assert read_snapshots(path) == baseline
    assert path.read_text("utf-8").replace("\n", "").isprintable()


def test_every_model_has_a_file_of_its_own_in_the_folder(tmp_path):
    models = ["a/b", "a:b", "a-b", "../../a", "x" * 300, "x" * 301]
    paths = {snapshot_path(tmp_path, "suite", "test", "free", model) for model in models}
    assert len(paths) == len(models)
    assert all(path.parent == tmp_path and len(path.name) < 200 for path in paths)
