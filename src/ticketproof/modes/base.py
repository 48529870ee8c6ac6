"""What every mode is given and offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ticketproof.answer import Answer
from ticketproof.backends import Backend, Identity
from ticketproof.settings import Settings
from ticketproof.suite import Contract, Ticket


@dataclass(frozen=True)
class Task:
    """A suite as a mode sees it: the test split is out of reach."""

    contract: Contract
    prompt: str
    token_limit: int
    precision: float
    read_dev: Callable[[], Sequence[Ticket]]
    answers_dev: bool = False  # the texts to come are dev's own, and must not meet their labels


class Mode(ABC):
    """Construction and all but `prepare`, `answer` and `is_tie` load no model and no torch."""

    must_conform = True  # an answer that does not fit, or is cut, fails its test

    def __init__(self, task: Task, backend: Backend, settings: Settings) -> None:
        self.task = task
        self.backend = backend
        self.settings = settings

    def identity(self) -> Identity:
        return self.backend.identity()

    def batch_size(self) -> int:
        return self.backend.batch_size()

    def check(self) -> list[str]:
        """Refuse a task that cannot be done, or return warnings."""
        return []

    @abstractmethod
    def prepare(self) -> list[str]:
        """Load or fit, outside any timing, and return notes for the report. Idempotent."""

    @abstractmethod
    def answer(self, texts: Sequence[str]) -> list[Answer]:
        """One answer for each text, in order, after `prepare`."""

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        """Whether rounding alone explains that two answers differ. Needs `prepare`."""
        return False

    def tie_allowance(self, answers: Sequence[Answer], recorded_dtype: str) -> int:
        """The most ties that rounding can explain among `answers`."""
        return 0
