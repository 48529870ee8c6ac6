"""A suite and its `suite.toml`, from a folder or from a schema in memory."""

import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.files import bundled, digest, read_text
from ticketproof.metrics.gates import Gate, parse_gates
from ticketproof.suite.contract import Contract, check_schema, read_contract
from ticketproof.suite.prompt import build_prompt
from ticketproof.suite.scoring import Scoring
from ticketproof.suite.tickets import Ticket, copy_key, read_tickets
from ticketproof.text import tidied

DEFAULT_TOKEN_LIMIT = 128
MAX_DEFAULT_TOKEN_LIMIT = 4096  # a huge maxLength must not let `free` ramble for hours
_SETTINGS = ("token_limit", "precision", "text_columns", "gates", "fields", "modes")
_HASHED_TOGETHER = 1000  # tickets, so that a large suite is never copied whole


@dataclass(frozen=True)
class Options:
    token_limit: int | None = None
    precision: float = 0.95  # wanted among the tickets that `fitted` accepts
    text_columns: tuple[str, ...] = ()  # where `classify` finds the text
    gates: tuple[Gate, ...] = ()
    scoring: Scoring = field(default_factory=Scoring)
    varying: tuple[str, ...] = ()  # the modes whose answers do not repeat, in lower case

    def varies(self, mode: str) -> bool:
        return mode.casefold() in self.varying


def read_options(path: Path, contract: Contract, shown_as: str | None = None) -> Options:
    if not path.exists():
        return Options()
    try:
        return _options(tomllib.loads(read_text(path)), contract, path.parent)
    except ValueError as error:
        raise TicketproofError(f"{shown_as or path}: {error}") from None


def _options(table: dict[str, Any], contract: Contract, folder: Path) -> Options:
    if unknown := table.keys() - _SETTINGS:
        raise ValueError(
            f"unknown setting {min(unknown)!r}; the settings are {', '.join(_SETTINGS)}"
        )
    columns = table.pop("text_columns", [])
    if not isinstance(columns, list) or not all(isinstance(name, str) for name in columns):
        raise ValueError("text_columns must be a list of column names")
    scoring = Scoring.parse(table.pop("fields", {}), contract.fields, folder)
    gates = parse_gates(table.pop("gates", {}), contract.scored_by(scoring))
    varying = _varying(table.pop("modes", {}))
    options = Options(
        **table, text_columns=tuple(columns), gates=gates, scoring=scoring, varying=varying
    )
    limit = options.token_limit
    if limit is not None and (type(limit) is not int or limit < 1):
        raise ValueError("token_limit must be a positive integer")
    if type(options.precision) is not float or not 0 < options.precision < 1:
        raise ValueError("precision must be between 0 and 1, such as 0.95")
    return options


def _varying(modes: Any) -> tuple[str, ...]:
    if not isinstance(modes, dict) or not all(
        isinstance(each, dict) and list(each) == ["varies"] and type(each["varies"]) is bool
        for each in modes.values()
    ):
        raise ValueError(
            "modes takes a table for each mode, such as [modes.triage] with varies = true"
        )
    return tuple(name.casefold() for name, each in modes.items() if each["varies"])


@dataclass(frozen=True)
class Suite:
    name: str
    folder: Path
    contract: Contract
    prompt: str
    token_limit: int
    options: Options
    prompt_name: str | None = field(default=None, kw_only=True)  # its file's stem, unless built

    def with_prompt(self, file: str | Path | None) -> "Suite":
        if file is None:
            return self
        if not (prompt := read_text(Path(file)).strip()):
            raise TicketproofError(
                f"{file}: is empty; without it, the prompt is built from the schema"
            )
        return replace(self, prompt=prompt, prompt_name=Path(file).stem)

    def has(self, split: str) -> bool:
        return (self.folder / f"{split}.jsonl").is_file()

    def read(self, split: str) -> tuple[Ticket, ...]:
        path = self.folder / f"{split}.jsonl"
        if not (tickets := read_tickets(path, self.contract)):
            raise TicketproofError(f"{path}: holds no tickets")
        return tickets

    def learnable(self) -> tuple[Ticket, ...]:
        """Dev as the modes see it: with no copy of a test ticket."""
        if not (tickets := self._dev[0]):
            raise TicketproofError(f"{self.folder / 'dev.jsonl'}: every ticket is also in test")
        for ticket in tickets if len(self.contract.scored) < len(self.contract.fields) else ():
            if problem := self.contract.problem(ticket.expected):
                raise TicketproofError(f"{self.folder / 'dev.jsonl'}: {ticket.id}: {problem}")
        return tickets

    @property
    def expects_dev(self) -> bool:
        """It has dev tickets or, like every suite that `init` makes, has had them."""
        if (path := self.folder / "dev.jsonl").is_file():
            return path.stat().st_size > 0
        return bool(self.options.text_columns)

    def calibration(self) -> tuple[Ticket, ...]:
        """Live tickets that set the threshold, less any copy of a dev or test ticket."""
        if not self.has("calibration"):
            return ()
        splits = (
            read_tickets(self.folder / f"{s}.jsonl", self.contract)
            for s in ("dev", "test")
            if self.has(s)
        )
        taken = {copy_key(ticket.text) for tickets in splits for ticket in tickets}
        distinct = {copy_key(ticket.text): ticket for ticket in self.read("calibration")}
        kept = (ticket for key, ticket in distinct.items() if key not in taken)
        return tuple(replace(ticket, text=tidied(ticket.text)) for ticket in kept)

    @property
    def dev_copies(self) -> int:
        with suppress(TicketproofError):  # a mode that needs dev says what is wrong with it
            return self._dev[1]
        return 0

    @cached_property
    def _dev(self) -> tuple[tuple[Ticket, ...], int]:
        dev, path = self.read("dev"), self.folder / "test.jsonl"
        test = read_tickets(path, self.contract) if self.has("test") else ()
        tested = {copy_key(ticket.text) for ticket in test}
        kept = tuple(replace(t, text=tidied(t.text)) for t in dev if copy_key(t.text) not in tested)
        return kept, len(dev) - len(kept)

    def hashes(self, tickets: Sequence[Ticket]) -> dict[str, str]:
        starts = range(0, len(tickets), _HASHED_TOGETHER)
        parts = (tickets[start : start + _HASHED_TOGETHER] for start in starts)
        return {
            "prompt": digest(self.prompt),
            "schema": self.contract.digest,
            "tickets": digest([digest([(t.id, t.text, t.expected) for t in p]) for p in parts]),
        }


def load_suite(location: str | Path, base: Path = Path()) -> Suite:
    """The suite in a folder (relative to `base`), or the built-in one of that name."""
    folder = _find(location, base)
    contract = read_contract(folder / "schema.json")
    options = read_options(folder / "suite.toml", contract)
    contract = contract.scored_by(options.scoring)
    token_limit = options.token_limit or default_token_limit(contract)
    name, prompt = folder.resolve().name, folder / "prompt.txt"
    suite = Suite(
        name,
        folder,
        contract,
        "" if prompt.exists() else build_prompt(contract),
        token_limit,
        options,
    )
    return suite.with_prompt(prompt if prompt.exists() else None)


def default_token_limit(contract: Contract) -> int:
    fitting_limit = min(contract.longest_answer() + 1, MAX_DEFAULT_TOKEN_LIMIT)  # and EOS
    return max(DEFAULT_TOKEN_LIMIT, fitting_limit)


def _find(location: str | Path, base: Path) -> Path:
    folder = base / location
    built_in = {path.name: path for path in bundled("fixtures").iterdir() if path.is_dir()}
    if (folder / "schema.json").is_file():
        return folder
    if str(location) in built_in:
        return built_in[str(location)]
    cause = "has no schema.json" if folder.is_dir() else "is not a folder"
    raise TicketproofError(
        f"{folder}: {cause}. A suite is a folder with schema.json and test.jsonl, "
        f"or one of: {', '.join(sorted(built_in))}"
    )


@dataclass(frozen=True)
class _InMemory(Suite):
    examples: tuple[Ticket, ...]

    def has(self, split: str) -> bool:
        return split == "dev" and bool(self.examples)

    @property
    def expects_dev(self) -> bool:
        return bool(self.examples)

    def read(self, split: str) -> tuple[Ticket, ...]:
        if not self.has(split):
            raise TicketproofError("no examples were given")
        return self.examples


def suite_in_memory(
    schema: object, examples: Sequence[tuple[str, Mapping[str, Any]]], prompt: str | None
) -> Suite:
    contract = check_schema(deepcopy(schema), "the schema")
    tickets = []
    for number, (text, expected) in enumerate(examples, 1):
        if problem := contract.problem(expected):
            raise TicketproofError(f"example {number} does not fit the contract: {problem}")
        tickets.append(Ticket(str(number), text, expected))
    prompt, limit = prompt or build_prompt(contract), default_token_limit(contract)
    return _InMemory("schema", Path(), contract, prompt, limit, Options(), tuple(tickets))
