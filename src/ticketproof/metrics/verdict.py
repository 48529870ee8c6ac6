"""Does an answer parse, does it fit the contract, is it right, and if not, why?"""

from collections.abc import Mapping
from dataclasses import dataclass
from json import JSONDecodeError
from typing import TYPE_CHECKING, Any
from unicodedata import normalize

from ticketproof import strict
from ticketproof.answer import Answer

if TYPE_CHECKING:
    from ticketproof.metrics.run import Row
    from ticketproof.suite import Contract

# In the order in which they are looked for: an answer gets the first that applies.
FAILURES = {
    "error": "the backend failed, timed out or gave no answer",
    "truncation": "cut by the token limit",
    "fence": "wrapped in a Markdown code fence",
    "prose": "text before, after or instead of the object",
    "broken JSON": "empty, or starts as JSON and does not parse",
    "not an object": "valid JSON of another type",
    "wrong key": "a key is missing, or is not in the contract",
    "value outside the contract": "the right keys, with a value that is not allowed",
    "wrong label": "valid, but not the expected answer",
}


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


def judge(
    answer: Answer,
    expected: Mapping[str, Any],
    contract: "Contract",
    settled: Mapping[str, bool] | None = None,
) -> Verdict:
    """`settled` has the fields that were judged before, by a rule that is not at hand."""
    if answer.finish_reason == "error":
        return Verdict(False, False, False, False, True, False, ())
    reading = contract.read(answer.raw)
    fits, eos = reading.fits, answer.finish_reason == "eos"
    if not isinstance(reading.value, dict):
        return Verdict(reading.json_valid, fits, eos, not eos, False, False, ())
    value, expected, settled = _composed(reading.value), _composed(expected), settled or {}
    right = tuple(
        name
        for name in contract.scored
        if (settled[name] if name in settled else contract.is_right(name, value, expected))
    )
    exact = fits and eos and right == contract.scored
    if exact and not contract.closed:
        rest = ({k: v for k, v in x.items() if k not in contract.fields} for x in (value, expected))
        exact = contract.same(*rest)
    return Verdict(True, fits, eos, not eos, False, exact, right)


def _composed(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Labels are loaded with each accent joined to its letter, so answers are compared so too."""
    return {name: normalize("NFC", v) if type(v) is str else v for name, v in fields.items()}


def failure(row: "Row", contract: "Contract") -> str | None:
    verdict = row.verdict
    if verdict.exact:
        return None
    if verdict.errored:
        return "error"
    if verdict.truncated:
        return "truncation"
    if verdict.schema_valid:
        return "wrong label"
    return _invalid(row.answer.raw, contract)


def _invalid(raw: str, contract: "Contract") -> str:
    try:
        value = strict.decode(raw)
    except ValueError as error:
        if "```" in raw:
            return "fence"
        trails = isinstance(error, JSONDecodeError) and error.msg == "Extra data"
        starts_as_json = raw.lstrip("\ufeff \t\r\n")[:1] in ("", "{", "[")
        return "broken JSON" if starts_as_json and not trails else "prose"
    if not isinstance(value, dict):
        return "not an object"
    missing = any(field.required and name not in value for name, field in contract.fields.items())
    extra = contract.closed and not value.keys() <= contract.fields.keys()
    return "wrong key" if missing or extra else "value outside the contract"
