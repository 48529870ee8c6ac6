"""What every mode is given and offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ticketproof.answer import Answer
from ticketproof.backends import Backend, Identity
from ticketproof.backends.store import known_digest
from ticketproof.modes import UserFunction
from ticketproof.settings import Settings
from ticketproof.suite import Contract, Suite, Ticket


@dataclass(frozen=True)
class Inputs:
    """A suite as a mode sees it: the test split is out of reach."""

    contract: Contract
    prompt: str
    token_limit: int
    precision: float
    read_dev: Callable[[], Sequence[Ticket]]
    answers_dev: bool = False  # the texts to come are dev's own, and must not meet their labels
    function: UserFunction | None = None  # the user's own, for the mode that calls it
    read_calibration: Callable[[], Sequence[Ticket]] = tuple
    expects_dev: bool = True

    @classmethod
    def of(cls, suite: Suite, split: str, function: UserFunction | None = None) -> Self:
        given = suite.contract, suite.prompt, suite.token_limit, suite.options.precision
        dev = suite.learnable, split == "dev"
        return cls(*given, *dev, function, suite.calibration, suite.expects_dev)


class Mode(ABC):
    """Construction and all but `prepare`, `answer` and `is_tie` load no model and no torch."""

    must_conform = True  # an answer that does not fit, or is cut, fails its test
    uses_chat_model = True  # and so runs once for each model, prompt and choice of examples
    reads_prompt = True
    independent = False  # no answer depends on the others in its batch

    def __init__(self, name: str, inputs: Inputs, backend: Backend, settings: Settings) -> None:
        self.name = name
        self.inputs = inputs
        self.backend = backend
        self.settings = settings

    def identity(self) -> Identity:
        return self.backend.identity()

    def dependencies(self) -> dict[str, Any]:
        """What answers depend on beside the prompt, contract and limit. It fetches nothing."""
        return {"weights": known_digest(self.settings)}

    def batch_size(self) -> int:
        return self.backend.batch_size()

    def check(self) -> list[str]:
        """Refuse a suite that cannot be answered, or return warnings."""
        return []

    @abstractmethod
    def prepare(self) -> list[str]:
        """Load or fit, outside any timing, and return notes for the report. Idempotent."""

    @abstractmethod
    def answer(self, texts: Sequence[str]) -> list[Answer]:
        """One answer for each text, in order, after `prepare`."""

    def answer_again(self, texts: Sequence[str], drafts: Sequence[Answer | None]) -> list[Answer]:
        """The same as `answer`, though earlier answers may make it quicker."""
        return self.answer(texts)

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        """Whether rounding alone explains that two answers differ. Needs `prepare`."""
        return False

    @classmethod
    def tie_allowance(cls, answers: Sequence[Answer], dtypes: Sequence[str]) -> int:
        """The most ties that rounding in `dtypes` can explain among `answers`."""
        return 0
