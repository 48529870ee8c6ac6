"""The baseline file: syrupy's amber format, with a `name: literal` line for each fact."""

import ast
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from syrupy.data import Snapshot, SnapshotCollection
from syrupy.extensions.amber.serializer import AmberDataSerializer, MalformedAmberFile

from ticketproof import strict
from ticketproof.answer import Answer
from ticketproof.baselines.baseline import Baseline, Entry, Setup
from ticketproof.errors import TicketproofError
from ticketproof.suite import Ticket

FORMAT = 2
_HEADER = "(all tickets)"  # no ticket has this name, since an id like it would be quoted
_PLAIN_ID = re.compile(r"[\w.-]+", re.ASCII)
_PLAIN_STRING = re.compile(r"'[^'\\]*'")


class _Amber(AmberDataSerializer):
    @classmethod
    def snapshot_sort_key(cls, snapshot: Snapshot, name_order: object = None) -> Any:
        return snapshot.name != _HEADER, len(snapshot.name), snapshot.name  # 9 before 10


def write_baseline(path: Path, baseline: Baseline) -> None:
    collection = SnapshotCollection(str(path))
    for name, data in to_sections(baseline).items():
        collection.add(Snapshot(name, data))
    path.parent.mkdir(parents=True, exist_ok=True)
    _Amber.write_file(collection, file_lock=False)  # atomic, and only one process writes


def read_baseline(path: Path, shown_as: str | None = None) -> Baseline | None:
    if not path.exists():
        return None
    try:
        return from_sections({s.name: str(s.data) for s in _Amber.read_file(str(path))})
    except TicketproofError as error:
        raise TicketproofError(f"{shown_as or path}: {error}") from None
    except (MalformedAmberFile, UnicodeError) as error:
        raise TicketproofError(f"{shown_as or path}: {_damaged('its text', error)}") from None


def to_sections(baseline: Baseline) -> dict[str, str]:
    """The header holds the usual setup; an entry says only where its own differs."""
    entries = [baseline.entries[name] for name in sorted(baseline.entries)]
    [(usual, _)] = Counter(entry.setup for entry in entries).most_common(1)
    header = {"format": FORMAT, "model": baseline.model} | _known(asdict(usual))
    sections = {_HEADER: _lines(header | {"contract": strict.compact(baseline.schema)})}
    for entry in entries:
        ticket, answer = entry.ticket, entry.answer
        facts = {
            "text": ticket.text,
            "expected": strict.compact(ticket.expected),
            "answered": answer.raw,
            "finish_reason": answer.finish_reason,
        } | _known({"token_ids": answer.token_ids, "prompt_hash": answer.prompt_hash})
        if entry.setup != usual:
            facts |= {k: v for k, v in asdict(entry.setup).items() if v != getattr(usual, k)}
        sections[ticket.id if _PLAIN_ID.fullmatch(ticket.id) else repr(ticket.id)] = _lines(facts)
    return sections


def from_sections(sections: Mapping[str, str]) -> Baseline:
    name = _HEADER
    try:
        header = _facts(sections[name])
        if header.pop("format") > FORMAT:
            raise TicketproofError("was written by a newer ticketproof; upgrade to read it")
        model, schema = header.pop("model"), strict.decode(header.pop("contract"))
        usual, entries = Setup(**header), {}
        for name, section in sections.items():
            if name != _HEADER:
                entry = _entry(name, _facts(section), usual)
                entries[entry.ticket.id] = entry
    except (LookupError, ValueError, TypeError, SyntaxError) as error:
        raise _damaged(f"the entry {name}", error) from None
    return Baseline(model, schema, entries)


def _entry(name: str, facts: dict[str, Any], usual: Setup) -> Entry:
    ticket_id = name if _PLAIN_ID.fullmatch(name) else ast.literal_eval(name)
    text, expected, raw = facts.pop("text"), facts.pop("expected"), facts.pop("answered")
    finish_reason, token_ids = facts.pop("finish_reason"), facts.pop("token_ids", None)
    if not isinstance(raw, str) or finish_reason not in ("eos", "length"):
        raise ValueError("it holds no answer")
    return Entry(
        Ticket(ticket_id, text, dict(strict.decode(expected))),
        Answer(raw, finish_reason, token_ids=token_ids, prompt_hash=facts.pop("prompt_hash", None)),
        replace(usual, **facts) if facts else usual,
    )


def _lines(facts: Mapping[str, Any]) -> str:
    # `repr` keeps quotes readable, and escapes whatever amber, git or a terminal would act on.
    return "\n".join(f"{name}: {value!r}" for name, value in facts.items())


def _facts(section: str) -> dict[str, Any]:
    facts = {}
    for line in section.split("\n"):
        name, _, literal = line.partition(": ")
        if name in facts:
            raise ValueError(f"{name} is there twice, as after a merge conflict")
        quick = _PLAIN_STRING.fullmatch(literal)
        facts[name] = literal[1:-1] if quick else ast.literal_eval(literal)
    return facts


def _known(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value is not None}


def _damaged(part: str, error: Exception) -> TicketproofError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else error
    return TicketproofError(
        f"cannot read {part}: {cause}. Restore the file from git, or delete it and record it again"
    )
