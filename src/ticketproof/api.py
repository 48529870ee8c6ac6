"""For applications: load a suite once, then classify tickets with the code that was measured."""

import json
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from typing import Any, Protocol, Self

from ticketproof.answer import UNFAMILIAR, Answer, Prediction
from ticketproof.backends import open_backend
from ticketproof.data.columns import Row, find_column, ticket_text
from ticketproof.errors import TicketproofError
from ticketproof.modes import ModeInput, open_mode, resolve
from ticketproof.modes.base import Mode
from ticketproof.modes.exported import MANIFEST, Exported, ExportedSuite, read_export
from ticketproof.modes.fitted.labels import is_named
from ticketproof.runner import Runner
from ticketproof.settings import Settings
from ticketproof.strict import compact
from ticketproof.suite import Contract, Suite, load_suite
from ticketproof.suite.folder import suite_in_memory
from ticketproof.suite.tickets import MAX_TEXT_CHARACTERS

__all__ = ["Classifier", "Prediction", "Settings"]

TicketInput = str | Mapping[str, Any]  # a text, or a row that has the suite's text columns


def to_prediction(answer: Answer, contract: Contract) -> Prediction:
    if problem := answer.problem(contract):
        return Prediction(None, problem)
    fields = json.loads(answer.raw)  # the caller's own copy
    if (sure := answer.confidence) is None:
        return Prediction(fields)
    review, unfamiliar = sure.needs_review is not False, UNFAMILIAR in answer.notes
    return Prediction(fields, None, sure.ticket, dict(sure.fields), review, unfamiliar)


class HasSchema(Protocol):
    def model_json_schema(self) -> dict[str, Any]: ...


class Classifier:
    """A suite's model, loaded once. Threads may share it; they take turns, batch by batch."""

    def __init__(
        self,
        suite: str | Path | Suite,
        mode: ModeInput | None = None,
        settings: Settings | None = None,
    ) -> None:
        settings = settings or Settings()
        loaded = suite if isinstance(suite, Suite) else open_suite(suite)
        self.suite = loaded.with_prompt(settings.prompt)
        self.mode, function = resolve(mode or _usual_mode(loaded, settings))
        if isinstance(loaded, ExportedSuite) and self.mode != (held := loaded.manifest["mode"]):
            raise TicketproofError(f"{loaded.folder}: holds the mode {held} alone")
        self._lock = threading.Lock()
        self._closed = False
        self._backend = open_backend(settings)
        with ExitStack() as on_failure:
            on_failure.callback(self._backend.close)
            if isinstance(loaded, ExportedSuite):
                opened: Mode = Exported(loaded, self._backend, settings)
            else:
                opened = open_mode(
                    self.mode, self.suite, self._backend, settings, function=function
                )
            self._runner = Runner(opened, use_cache=False)
            self._runner.prepare()
            self.notes, self.batch_size = tuple(self._runner.notes), self._runner.batch_size
            on_failure.pop_all()

    @classmethod
    def load(cls, folder: str | Path, settings: Settings | None = None) -> Self:
        """From a folder that `ticketproof export` wrote."""
        return cls(read_export(Path(folder)), None, settings)

    @classmethod
    def from_schema(
        cls,
        schema: Mapping[str, Any] | HasSchema,
        mode: ModeInput | None = None,
        settings: Settings | None = None,
        *,
        examples: Iterable[tuple[str, Mapping[str, Any]]] = (),
        prompt: str | None = None,
    ) -> Self:
        """From a JSON Schema or a Pydantic model. `examples` take the place of `dev.jsonl`."""
        plain = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
        cleaned = [(ticket_text([text]), expected) for text, expected in examples]
        return cls(suite_in_memory(plain, cleaned, prompt), mode, settings)

    def classify(self, ticket: TicketInput) -> Prediction:
        return self._classify_batch([ticket])[0]

    def classify_many(self, tickets: Iterable[TicketInput]) -> list[Prediction]:
        """A prediction for each ticket, in order. Much faster than one ticket at a time."""
        return list(self.stream(tickets))

    def stream(self, tickets: Iterable[TicketInput]) -> Iterator[Prediction]:
        """Like `classify_many`, reading only one batch ahead."""
        if isinstance(tickets, str | Mapping):
            raise TicketproofError("expected several tickets; `classify` takes a single one")
        remaining = iter(tickets)
        while batch := list(islice(remaining, self.batch_size)):
            yield from self._classify_batch(batch)

    def fingerprint(self) -> str:
        """Changes whenever the contract, prompt, dev labels, mode or model do."""
        return self._runner.fingerprint

    def close(self) -> None:
        """Let go of the model, and stop a server that was started for it."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _classify_batch(self, tickets: list[TicketInput]) -> list[Prediction]:
        texts = [self._text(ticket) for ticket in tickets]
        problems = [_problem(text) for text in texts]
        asked = [text for text, problem in zip(texts, problems, strict=True) if not problem]
        with self._lock:
            if self._closed:
                raise TicketproofError("the classifier is closed")
            answers = iter(self._runner.answer(asked))
        contract = self.suite.contract
        return [problem or to_prediction(next(answers), contract) for problem in problems]

    def _text(self, ticket: TicketInput) -> str:
        if isinstance(ticket, str):
            return ticket_text([ticket])
        if not isinstance(ticket, Mapping):
            raise TicketproofError(f"a ticket is a text or a row, not {type(ticket).__name__}")
        names, values, cells = list(map(str, ticket)), list(ticket.values()), []
        for name in self.suite.options.text_columns or ("text",):
            if not (column := find_column(name, names)):
                raise TicketproofError(f"no column {compact(name)} among {compact(names)}")
            cells += column.cells(Row(0, values))
        try:
            return ticket_text(cells)
        except TypeError as error:
            raise TicketproofError(f"a text column holds no text: {error}") from None


def open_suite(location: str | Path) -> Suite:
    """A suite, or a folder that `export` wrote."""
    return (
        read_export(Path(location)) if Path(location, MANIFEST).exists() else load_suite(location)
    )


def _usual_mode(suite: Suite, settings: Settings) -> str:
    if isinstance(suite, ExportedSuite):
        return str(suite.manifest["mode"])
    wants_a_model = settings.model or settings.servers or settings.prompt
    by_name = is_named(suite.contract) and not wants_a_model
    return "fitted" if suite.expects_dev or by_name else "constrained"


def _problem(text: str) -> Prediction | None:
    if len(text) > MAX_TEXT_CHARACTERS:
        return Prediction(None, f"longer than the limit of {MAX_TEXT_CHARACTERS:,} characters")
    return None if text else Prediction(None, "no text")
