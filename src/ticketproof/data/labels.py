"""From the spellings in a label column, numbers among them, to a field's schema and values."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from ticketproof import strict
from ticketproof.data.table import fold, tidy
from ticketproof.strict import compact
from ticketproof.suite import Contract
from ticketproof.suite.contract import MAX_FIELD_VALUES
from ticketproof.suite.schema import Schema

DECIMAL_MARKS = (".", ",")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹] ?|(?<=\d) ?[$€£¥₹]$")
_ACCOUNTING = re.compile(r"^\((.+)\)$|^(.+)-$")  # (5) and 5- are -5
# No leading zero: 007 is a code, and 0.125 has no thousands.
_NUMBER = r"[+-]?(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d*|0|(?=[{1}]))(?:[{1}]\d+)?"
_PATTERNS = {
    mark: re.compile(_NUMBER.format(other, mark) + r"(?<=\d)(?:e[+-]\d{1,3})?", re.ASCII)
    for mark, other in (".,", ",.")
}

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_NOTHING = {"", "-", "n/a", "na", "nan", "none", "null"}  # among numbers or booleans
_MAX_CODES = 12
_FEW_VALUES = 20


class AmbiguousNumber(ValueError):
    def __init__(self, text: str) -> None:
        readings = " or ".join(str(parse_number(text, mark)) for mark in DECIMAL_MARKS)
        super().__init__(f"{compact(text)} may be {readings}; give --decimal . or --decimal ,")
        self.text = text


def parse_number(text: str, mark: str) -> int | float | None:
    """The number that `text` spells with this decimal mark. A whole one is an integer."""
    plain = _CURRENCY.sub(r"\1", _ACCOUNTING.sub(r"-\1\2", fold(text)))
    if len(plain) > 100 or not _PATTERNS[mark].fullmatch(plain):
        return None
    number = Decimal(re.sub(rf"[^\de+{mark}-]", "", plain).replace(mark, "."))
    if not math.isfinite(number):
        return None
    return int(number) if number == int(number) else float(number)


def read_numbers(spellings: Iterable[str], mark: str | None) -> dict[str, int | float]:
    """Those of a column's spellings that are numbers, under the mark that explains the most."""
    texts = list(spellings)
    readings = [
        {text: n for text in texts if (n := parse_number(text, each)) is not None}
        for each in ([mark] if mark else DECIMAL_MARKS)
    ]
    best = max(readings, key=len)
    for other in readings:
        differing = [text for text in best if other.get(text, best[text]) != best[text]]
        if differing and len(other) == len(best):
            raise AmbiguousNumber(differing[0])
    return best


@dataclass(frozen=True)
class Labels:
    schema: Schema
    values: dict[str, Any]  # by spelling; one that is missing here is no value of the field


def infer_labels(spellings: Counter[str], decimal: str | None, quoted: bool) -> Labels:
    """`quoted` says that the values are mostly found in their tickets, as names are."""
    said = Counter({text: n for text, n in spellings.items() if fold(text) not in _NOTHING})
    if said and all(fold(text) in _BOOLEANS for text in said):
        labels = Labels({"type": "boolean"}, {text: _BOOLEANS[fold(text)] for text in said})
    elif not (labels := _numbers(said, decimal)).values:
        said = Counter({text: n for text, n in spellings.items() if text})
        labels = _words(said, quoted)
    if empty := spellings.keys() - said.keys():
        return Labels(_nullable(labels.schema), labels.values | dict.fromkeys(empty))
    return labels


def match_labels(
    spellings: Iterable[str], contract: Contract, name: str, decimal: str | None
) -> Labels:
    """Read the spellings as values of a field that exists. The contract judges them later."""
    field, texts = contract.fields[name], list(spellings)
    words = [value for value in contract.values(name) or () if isinstance(value, str)]
    alike = _by_fold(words)
    numeric = {"integer", "number"} & set(field.types)
    numbers = read_numbers(texts, decimal) if numeric else {}

    def read(text: str) -> Any:
        if len(candidates := alike.get(fold(text), [])) == 1 or text in candidates:
            return text if text in candidates else candidates[0]
        if not text:
            return None
        if text in numbers:
            return numbers[text]
        if "boolean" in field.types and fold(text) in _BOOLEANS:
            return _BOOLEANS[fold(text)]
        if {"array", "object"} & set(field.types):
            with suppress(ValueError):
                return strict.decode(text)
        is_free_text = "string" in field.types and not words
        return None if fold(text) in _NOTHING and not is_free_text else text

    return Labels(field.schema, {text: read(text) for text in texts})


def _numbers(said: Counter[str], decimal: str | None) -> Labels:
    """Numbers, unless the column is a list of choices of which some are digits."""
    numbers = read_numbers(said, decimal)
    varied = len(said) > _FEW_VALUES or 2 * len(said) > said.total()
    coded = any(text.isdigit() and text not in numbers for text in said)  # as in 007
    if coded or (len(numbers) < len(said) and not (varied and len(numbers) >= 0.75 * len(said))):
        return Labels({}, {})
    if not all(isinstance(number, int) for number in numbers.values()):
        return Labels({"type": "number"}, numbers)
    counts: Counter[float] = Counter()
    for text, number in numbers.items():
        counts[number] += said[text]
    # A scale such as 1 to 4: each step is common, so there is hardly one that was never seen.
    if numbers and len(counts) <= _MAX_CODES and min(counts.values()) >= 3:
        steps = sorted(counts)
        if steps[-1] - steps[0] == len(steps) - 1 > 0:
            return Labels({"type": "integer", "enum": steps}, numbers)
    return Labels({"type": "integer"}, numbers)


def _words(said: Counter[str], quoted: bool) -> Labels:
    styles = Counter(_style(text) for text in said.elements())
    values: dict[str, str] = {}
    met_once = 0
    for texts in _by_fold(said).values():
        votes: Counter[str] = Counter()
        for text in texts:
            votes[tidy(text)] += said[text]
        usual = min(votes, key=lambda text: (-votes[text], -styles[_style(text)], len(text), text))
        values |= dict.fromkeys(texts, usual)
        met_once += votes.total() == 1
    choices = sorted(set(values.values()))
    # The share of values met only once is the chance that the next ticket brings a new one.
    open_ended = len(choices) > _FEW_VALUES and met_once / said.total() > (0.1 if quoted else 0.5)
    if open_ended or len(choices) > MAX_FIELD_VALUES:
        as_written = {text: tidy(text) for text in said}
        return Labels({"type": "string"}, as_written)
    return Labels({"enum": choices}, values)


def _by_fold(texts: Iterable[str]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for text in texts:
        groups[fold(text)].append(text)
    return groups


def _style(text: str) -> tuple[bool, bool]:
    return text.islower(), text.isupper()


def _nullable(schema: Schema) -> Schema:
    wider = dict(schema)
    if "type" in schema:
        wider["type"] = [schema["type"], "null"]
    if "enum" in schema:
        wider["enum"] = [*schema["enum"], None]
    return wider
