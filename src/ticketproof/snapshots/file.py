"""A snapshot file: one for each suite, split, mode and model.

The format is syrupy's amber, with a `name: literal` line for each fact.
"""

import ast
import glob
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from syrupy import data
from syrupy.extensions.amber.serializer import AmberDataSerializer, MalformedAmberFile

from ticketproof import strict
from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError
from ticketproof.files import digest
from ticketproof.metrics.run import Row, Run
from ticketproof.settings import SNAPSHOT_EXTENSION
from ticketproof.suite import Contract, Suite, Ticket

FORMAT = 2
_HEADER = "(all tickets)"  # no ticket has this name, since an id like it would be quoted
_PLAIN_ID = re.compile(r"[\w.-]+", re.ASCII)
_PLAIN_STRING = re.compile(r"'[^'\\]*'")
_OF_THE_ANSWER = ["finish_reason", "token_ids", "prompt_hash"]  # beside its text
_OF_THE_ANSWER += ["needs_review", "confidence", "field_confidence", "calibrated"]
_DEPENDENCIES = {
    "prompt": "the prompt",
    "schema": "the schema",
    "token_limit": "the token limit",
    "weights": "the model's weights file",
    "dev": "the dev split",
    "precision": "the precision",
    "version": "the function's version",
    "request": "the server's request",
}


@dataclass(frozen=True, slots=True)
class Setup:
    """What an answer was made with. The prompt, schema, weights and dev labels are hashes."""

    prompt: str
    schema: str
    token_limit: int
    weights: str | None = None
    dtype: str | None = None
    dev: str | None = None  # only for a mode that learns
    precision: float | None = None  # only for a mode that marks tickets for review
    version: str | None = None  # only for a function that states one
    request: str | None = None  # only on a server: the fields that the user set or dropped

    @classmethod
    def of(cls, suite: Suite, details: Mapping[str, Any]) -> Self:
        prompt = [suite.prompt, details["examples"]] if "examples" in details else suite.prompt
        limit = suite.token_limit
        if "version" in details:  # a function reads neither
            prompt, limit = "", 0
        facts = map(details.get, ("weights", "dtype", "dev", "precision", "version", "request"))
        return cls(digest(prompt), suite.contract.digest, limit, *facts)


@dataclass(frozen=True, slots=True)
class Snapshot:
    ticket: Ticket
    answer: Answer
    setup: Setup  # its own, so that a partial update cannot vouch for the others

    def why_outdated(self, ticket: Ticket, setup: Setup, contract: Contract) -> str | None:
        changes = {
            "the ticket's text": self.ticket.text != ticket.text,
            "the ticket's label": not contract.same(self.ticket.expected, ticket.expected),
        }
        for name, what in _DEPENDENCIES.items():  # None: not known, as in a file of format 1
            then, now = getattr(self.setup, name), getattr(setup, name)
            changes[what] = then != now and None not in (then, now)
        if not (changed := [what for what, has_changed in changes.items() if has_changed]):
            return None
        return " and ".join(changed) + (" has changed" if len(changed) == 1 else " have changed")

    def is_as_good_as(self, today: "Snapshot") -> bool:
        """Whether an update may leave this one in place of an answer that matches it, or ties."""
        if self.setup.dtype != today.setup.dtype == "float32":
            return False
        facts = [
            (replace(each.setup, dtype=None), each.answer.prompt_hash, bool(each.answer.confidence))
            for each in (self, today)
        ]
        return facts[0] == facts[1]


@dataclass(frozen=True)
class SnapshotFile:
    model: str
    schema: Mapping[str, Any]  # so that the file can be scored when the suite has moved on
    snapshots: Mapping[str, Snapshot]  # by ticket id
    format: int = FORMAT

    def run(self, suite: str, split: str, mode: str) -> Run:
        contract = Contract(dict(self.schema))
        rows = [Row.judged(each.ticket, each.answer, contract) for each in self.snapshots.values()]
        return Run(suite, split, mode, self.model, contract, rows, len(rows))


def snapshot_path(folder: Path, suite: str, split: str, mode: str, model: str) -> Path:
    """`model` ends with the prompt and the examples, where there are several: `model+short`."""
    name = re.sub(r"[^\w.+@-]+", "-", model)[:80]
    if name != model:
        name += "-" + digest(model)[:6]  # `a/b` and `a:b` are two models
    return folder / f"{suite}.{split}.{mode}.{name}.{SNAPSHOT_EXTENSION}"


def recorded_paths(folder: Path, suite: str, split: str, mode: str) -> list[Path]:
    """The files of every model."""
    return sorted(folder.glob(f"{glob.escape(suite)}.{split}.{mode}.*.{SNAPSHOT_EXTENSION}"))


def write_snapshots(path: Path, file: SnapshotFile) -> None:
    """The header holds the usual setup; a snapshot says only where its own differs."""
    snapshots = [file.snapshots[name] for name in sorted(file.snapshots)]
    [(usual, _)] = Counter(snapshot.setup for snapshot in snapshots).most_common(1)
    header = {"format": FORMAT, "model": file.model} | _known(asdict(usual))
    collection = data.SnapshotCollection(str(path))
    collection.add(_section(_HEADER, header | {"contract": strict.compact(file.schema)}))
    for snapshot in snapshots:
        ticket, answer = snapshot.ticket, snapshot.answer.to_dict()
        facts = {"text": ticket.text, "expected": strict.compact(ticket.expected)}
        facts |= {"answered": answer["raw"]} | _known(
            {k: _rounded(answer.get(k)) for k in _OF_THE_ANSWER}
        )
        if snapshot.setup != usual:
            facts |= {k: v for k, v in asdict(snapshot.setup).items() if v != getattr(usual, k)}
        name = ticket.id if _PLAIN_ID.fullmatch(ticket.id) else repr(ticket.id)
        collection.add(_section(name, facts))
    path.parent.mkdir(parents=True, exist_ok=True)
    _Amber.write_file(collection, file_lock=False)  # atomic, and only one process writes


def read_snapshots(path: Path, shown_as: str | None = None) -> SnapshotFile | None:
    try:
        status = path.stat()
        return _read(path, (status.st_ino, status.st_mtime_ns, status.st_size))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except TicketproofError as error:
        raise TicketproofError(f"{shown_as or path}: {error}") from None


class _Amber(AmberDataSerializer):
    @classmethod
    def snapshot_sort_key(cls, snapshot: data.Snapshot, name_order: object = None) -> Any:
        return snapshot.name != _HEADER, len(snapshot.name), snapshot.name  # 9 before 10


@lru_cache(maxsize=8)  # every test asks
def _read(path: Path, _version: object) -> SnapshotFile:
    part = "its text"
    try:
        sections = {section.name: str(section.data) for section in _Amber.read_file(str(path))}
        part = f"the entry {_HEADER}"
        header = _facts(sections.pop(_HEADER))
        if (version := header.pop("format")) > FORMAT:
            raise TicketproofError("was written by a newer ticketproof; upgrade to read it")
        model, schema = header.pop("model"), strict.decode(header.pop("contract"))
        usual, snapshots = Setup(**header), {}
        if not sections:
            raise ValueError("it has no ticket")
        for name, section in sections.items():
            part = f"the entry {name}"
            snapshot = _snapshot(name, _facts(section), usual)
            snapshots[snapshot.ticket.id] = snapshot
    except (LookupError, ValueError, TypeError, SyntaxError, MalformedAmberFile) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise TicketproofError(
            f"cannot read {part}: {cause}. "
            "Restore the file from git, or delete it and record it again"
        ) from None
    return SnapshotFile(model, schema, snapshots, version)


def _snapshot(name: str, facts: dict[str, Any], usual: Setup) -> Snapshot:
    ticket_id = name if _PLAIN_ID.fullmatch(name) else ast.literal_eval(name)
    ticket = Ticket(ticket_id, facts.pop("text"), dict(strict.decode(facts.pop("expected"))))
    answer = {"raw": facts.pop("answered")} | {key: facts.pop(key, None) for key in _OF_THE_ANSWER}
    if not isinstance(answer["raw"], str) or answer["finish_reason"] not in ("eos", "length"):
        raise ValueError("it holds no answer")
    return Snapshot(ticket, Answer.from_dict(answer), replace(usual, **facts) if facts else usual)


def _section(name: str, facts: Mapping[str, Any]) -> data.Snapshot:
    # `repr` keeps quotes readable, and escapes whatever amber, git or a terminal would act on.
    return data.Snapshot(name, "\n".join(f"{key}: {value!r}" for key, value in facts.items()))


def _facts(section: str) -> dict[str, Any]:
    facts = {}
    for line in section.split("\n"):
        name, _, literal = line.partition(": ")
        if name in facts:
            raise ValueError(f"{name} is there twice, as after a merge conflict")
        quick = _PLAIN_STRING.fullmatch(literal)
        facts[name] = literal[1:-1] if quick else ast.literal_eval(literal)
    return facts


def _rounded(fact: Any) -> Any:
    if isinstance(fact, dict):
        return {name: _rounded(value) for name, value in fact.items()}
    return round(fact, 3) if isinstance(fact, float) else fact


def _known(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value is not None}
