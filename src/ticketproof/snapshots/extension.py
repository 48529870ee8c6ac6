"""The syrupy extension: `assert ticket_case.output == snapshot`.

syrupy compares, counts and decides what to record. It neither writes nor deletes these files, since
it would drop entries after a partial or failed update. The collector writes each one once.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pytest
from syrupy.data import SnapshotCollection, SnapshotCollections
from syrupy.extensions.base import AbstractSyrupyExtension
from syrupy.location import PyTestLocation

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError, describe
from ticketproof.settings import SNAPSHOT_EXTENSION
from ticketproof.snapshots.file import Snapshot, read_snapshots
from ticketproof.strict import compact
from ticketproof.suite import Contract
from ticketproof.text import printable

OUTPUT = pytest.StashKey["Output"]()  # of a ticket's test
_CONFIDENCE_MARGIN, _HALF_PRECISION_MARGIN = 0.05, 0.2  # rounding moved float32 fits by 0.015
_SHOWN = 400  # characters of a text in a failure; the reports have it whole


@dataclass(slots=True, eq=False, repr=False)
class Output:
    """Today's answer to a ticket, with what it takes to compare it with a snapshot."""

    today: Snapshot
    path: Path
    contract: Contract
    is_tie: Callable[[str, Answer, Answer, str], bool]  # text, recorded, today, recorded dtype
    updating: bool
    varies: bool = False  # the mode does not repeat itself, so the paired gate alone judges it
    # What came of the comparison.
    compared: bool = False
    tie: bool = False
    difference: str | None = None
    to_record: bool = False

    def __repr__(self) -> str:
        return _shown(repr(self.today.answer.raw))

    def describe(self, recorded: Snapshot | None = None) -> Iterator[str]:
        ticket = self.today.ticket
        yield _shown(f"  ticket:   {ticket.text}")
        yield _shown(f"  expected: {compact(ticket.expected)}")
        for name, snapshot in (("baseline:", recorded), ("answered:", self.today)):
            if snapshot:
                cut = "(cut) " * (snapshot.answer.finish_reason != "eos")
                yield _shown(f"  {name} {cut}{snapshot.answer.raw}{_sureness(snapshot.answer)}")


class _Text(str):
    """syrupy passes serialised text around. This is the raw answer, with where it came from."""

    source: Any

    @classmethod
    def of(cls, answer: Answer, source: Output | Snapshot) -> Self:
        text = cls(answer.raw)
        text.source = source
        return text


class TicketExtension(AbstractSyrupyExtension):
    file_extension = SNAPSHOT_EXTENSION
    write_immediately = True

    def serialize(self, data: Any, **_: Any) -> _Text:
        if not isinstance(data, Output):
            raise TicketproofError("TicketExtension compares `ticket_case.output` alone")
        if data.today.answer.finish_reason == "error":
            raise TicketproofError(_shown(f"no answer: {data.today.answer.error}"))
        data.compared = True
        data.difference = "there is no baseline, and one is required"
        if data.path.exists():
            data.difference = "the baseline is out of date: the ticket is missing from it"
        return _Text.of(data.today.answer, data)

    def matches(self, *, serialized_data: Any, snapshot_data: Any) -> bool:
        """The same answer to the same question, or another that rounding alone explains."""
        output: Output = serialized_data.source
        recorded: Snapshot = snapshot_data.source
        output.difference = _difference(recorded, output)
        if output.difference:
            return False
        return not output.updating or recorded.is_as_good_as(output.today)

    def diff_lines(self, serialized_data: Any, snapshot_data: Any) -> Iterator[str]:
        output: Output = serialized_data.source
        yield _shown(str(output.difference))
        yield from output.describe(getattr(snapshot_data, "source", None))

    @classmethod
    def get_location(cls, *, test_location: PyTestLocation, index: Any) -> str:
        return str(test_location.item.stash[OUTPUT].path)

    @classmethod
    def get_snapshot_name(cls, *, test_location: PyTestLocation, index: Any = 0) -> str:
        test = test_location.snapshot_name.partition("[")[0]
        return f"{test}[{test_location.item.stash[OUTPUT].today.ticket.id}]"

    @classmethod
    def matches_test_location(cls, **_: Any) -> bool:
        return True  # a file belongs to a suite, a mode and a model, whichever test reads it

    def read_snapshot_data_from_location(
        self, *, snapshot_location: str, snapshot_name: str, session_id: str
    ) -> _Text | None:
        file = read_snapshots(Path(snapshot_location))
        snapshot = file and file.snapshots.get(snapshot_name.partition("[")[2][:-1])
        return _Text.of(snapshot.answer, snapshot) if snapshot else None

    @classmethod
    def write_snapshot_collection(cls, *, snapshot_collection: Any, **_: Any) -> None:
        for snapshot in snapshot_collection:
            snapshot.data.source.to_record = True

    # syrupy is shown no file, so it finds nothing unused.

    def discover_snapshots(self, **_: Any) -> SnapshotCollections:
        return SnapshotCollections()

    def read_snapshot_collection(self, *, snapshot_location: str) -> SnapshotCollection:
        return SnapshotCollection(snapshot_location)

    def delete_snapshots(self, **_: Any) -> None:
        raise NotImplementedError


def _difference(recorded: Snapshot, output: Output) -> str | None:
    today, was, now = output.today, recorded.answer, output.today.answer
    if why := recorded.why_outdated(today.ticket, today.setup, output.contract):
        return f"the baseline is out of date: {why}"
    if output.varies and not output.updating:
        return None
    if (was.raw, was.finish_reason) == (now.raw, now.finish_reason):
        return _other_confidence(recorded, output)
    differs = "the answer differs from the baseline"
    if was.prompt_hash not in (None, now.prompt_hash):
        return f"{differs}, and the prompt's tokens as sent have changed"
    try:
        dtype = recorded.setup.dtype
        output.tie = dtype is not None and output.is_tie(today.ticket.text, was, now, dtype)
    except Exception as error:
        return f"{differs}, and the check for a tie failed: {describe(error)}"
    return None if output.tie else differs


def _other_confidence(recorded: Snapshot, output: Output) -> str | None:
    today = output.today
    if not (was := recorded.answer.confidence):
        file = today.answer.confidence and read_snapshots(output.path)  # format 1 held none
        return "needs_review differs from the baseline" if file and file.format > 1 else None
    exact = {recorded.setup.dtype, today.setup.dtype} <= {"float32", None}
    margin = _CONFIDENCE_MARGIN if exact else _HALF_PRECISION_MARGIN
    now = today.answer.confidence
    close = now is not None and abs((now.ticket or 0) - (was.ticket or 0)) <= margin
    if now and now.needs_review != was.needs_review:
        output.tie = close and today.setup.dtype is not None  # rounding took it over the threshold
        return None if output.tie else "needs_review differs from the baseline"
    return None if close else "the confidence differs from the baseline"


def _sureness(answer: Answer) -> str:
    if not (confidence := answer.confidence):
        return ""
    facts = [] if confidence.ticket is None else [f"confidence {confidence.ticket:.3f}"]
    facts += ["for review"] * bool(confidence.needs_review)
    return f" ({', '.join(facts)})" if facts else ""


def _shown(line: str) -> str:
    return printable(line[:_SHOWN]) + "..." * (len(line) > _SHOWN)
