"""Does an answer parse, does it fit the contract, and is it right?"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from ticketproof import strict
from ticketproof.answer import Answer
from ticketproof.suite import Contract


@dataclass(frozen=True, slots=True)
class Verdict:
    json_valid: bool
    schema_valid: bool
    eos: bool
    truncated: bool
    errored: bool
    exact: bool
    ungated: tuple[str, ...]  # the fields that are right in a decoded object, each taken alone

    @property
    def gated(self) -> tuple[str, ...]:
        """The fields that earn credit: none, unless the answer fits and ended on EOS."""
        return self.ungated if self.schema_valid and self.eos else ()


@dataclass(frozen=True, slots=True)
class Reading:
    """What a text says, whatever the label."""

    contract: Contract
    value: Any = None  # shared between equal texts: do not change it
    fits: bool = False
    syntax_error: str | None = None

    @property
    def json_valid(self) -> bool:
        return self.syntax_error is None

    @property
    def problem(self) -> str | None:
        """Why it does not parse, or does not fit. Slow to word, so only on demand."""
        if self.syntax_error:
            return f"not JSON: {self.syntax_error}"
        return self.contract.problem(self.value)


@lru_cache(maxsize=4096)
def read(raw: str, contract: Contract) -> Reading:
    try:
        value = strict.decode(raw)
    except ValueError as error:
        return Reading(contract, syntax_error=str(error))
    return Reading(contract, value, contract.fits(value))


def judge(answer: Answer, expected: Mapping[str, Any], contract: Contract) -> Verdict:
    if answer.finish_reason == "error":
        return Verdict(False, False, False, False, True, False, ())
    reading = read(answer.raw, contract)
    fits = reading.fits
    eos = answer.finish_reason == "eos"
    names = contract.fields if isinstance(reading.value, dict) else ()
    value, expected = _composed(reading.value) if names else reading.value, _composed(expected)
    right = tuple(name for name in names if contract.same_field(name, value, expected))
    exact = fits and eos and contract.same(value, expected)
    return Verdict(reading.json_valid, fits, eos, not eos, False, exact, right)


def _composed(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Labels are loaded with each accent joined to its letter, so answers are compared so too."""
    return {name: normalize("NFC", v) if type(v) is str else v for name, v in fields.items()}
