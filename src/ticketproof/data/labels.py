"""From the spellings in a label column, numbers among them, to a field's schema and values."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from decimal import Decimal
from typing import Any, NamedTuple

from ticketproof import strict
from ticketproof.data.columns import fold, tidy
from ticketproof.data.dates import ORDERS, parse_date, read_column, read_dates
from ticketproof.suite import Contract
from ticketproof.suite.contract import MAX_FIELD_VALUES
from ticketproof.suite.schema import Schema

DECIMAL_MARKS = (".", ",")
_CURRENCY = re.compile(r"^([+-]?)[$€£¥₹] ?|(?<=\d) ?[$€£¥₹]$")
_ACCOUNTING = re.compile(r"^\((.+)\)$|^(.+)-$")  # (5) and 5- are -5
# No leading zero: 007 is a code, and 0.125 has no thousands.
_NUMBER = (
    r"[+-]?(?:[1-9]\d{{0,2}}(?:[{0} ']\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}}"  # also 2,25,000
    r"|[1-9]\d*|0|(?=[{1}]))(?:[{1}]\d+)?"
)
_PATTERNS = {
    mark: re.compile(_NUMBER.format(other, mark) + r"(?<=\d)(?:e[+-]\d{1,3})?", re.ASCII)
    for mark, other in (".,", ",.")
}

_BOOLEANS = {"true": True, "yes": True, "false": False, "no": False}
_NOTHING = {"", "-", "n/a", "na", "nan", "none", "null"}  # among numbers or booleans
_MAX_CODES = 12
_FEW_VALUES = 20


class Spelling(NamedTuple):
    """What the user says of an export, where its cells could be read in two ways."""

    decimal: str | None = None
    date_order: str | None = None


def parse_number(text: str, mark: str) -> int | float | None:
    """The number that `text` spells with this decimal mark. A whole one is an integer."""
    plain = _CURRENCY.sub(r"\1", _ACCOUNTING.sub(r"-\1\2", fold(text)))
    if len(plain) > 100 or not _PATTERNS[mark].fullmatch(plain):
        return None
    if plain.count(mark) > 1:
        return None
    number = Decimal(re.sub(rf"[^\de+{mark}-]", "", plain).replace(mark, "."))
    if not math.isfinite(number):
        return None
    return int(number) if number == int(number) else float(number)


def read_numbers(spellings: Iterable[str], mark: str | None) -> dict[str, int | float]:
    """Those of a column's spellings that are numbers, under the mark that explains the most."""
    advice = "give --decimal . or --decimal ,"
    return read_column(spellings, parse_number, [mark] if mark else DECIMAL_MARKS, advice)


@dataclass(frozen=True)
class Labels:
    schema: Schema
    values: dict[str, Any]  # by spelling; one that is missing here is no value of the field
    parts: dict[str, str] | None = None  # of a set: each tag, by its spelling


def infer_labels(spellings: Counter[str], spelling: Spelling, quoted: bool) -> Labels:
    """`quoted` says that the values are mostly found in their tickets, as names are."""
    said = Counter({text: n for text, n in spellings.items() if fold(text) not in _NOTHING})
    if said and all(fold(text) in _BOOLEANS for text in said):
        labels = Labels({"type": "boolean"}, {text: _BOOLEANS[fold(text)] for text in said})
    elif days := _days(said, spelling.date_order):
        labels = Labels({"type": "string", "format": "date"}, days)
    elif not (labels := _numbers(said, spelling.decimal)).values:
        said = Counter({text: n for text, n in spellings.items() if text})
        labels = _words(said, quoted)
    if empty := spellings.keys() - said.keys():
        return Labels(_nullable(labels.schema), labels.values | dict.fromkeys(empty))
    return labels


def match_labels(
    spellings: Iterable[str], contract: Contract, name: str, spelling: Spelling
) -> Labels:
    """Read the spellings as values of a field that exists. The contract judges them later."""
    field, texts = contract.fields[name], list(spellings)
    words = [value for value in contract.values(name) or () if isinstance(value, str)]
    alike = _by_fold(words)
    numeric = {"integer", "number"} & set(field.types)
    numbers = read_numbers(texts, spelling.decimal) if numeric else {}
    dated = any(branch.get("format") == "date" for branch in field.branches)
    days = read_dates(texts, spelling.date_order) if dated else {}

    def read(text: str) -> Any:
        if len(candidates := alike.get(fold(text), [])) == 1 or text in candidates:
            return text if text in candidates else candidates[0]
        if not text:
            return None
        if text in numbers:
            return numbers[text]
        if text in days:
            return days[text].date().isoformat()
        if "boolean" in field.types and fold(text) in _BOOLEANS:
            return _BOOLEANS[fold(text)]
        if {"array", "object"} & set(field.types):
            with suppress(ValueError):
                return strict.decode(text)
        is_free_text = "string" in field.types and not words
        return None if fold(text) in _NOTHING and not is_free_text else text

    return Labels(field.schema, {text: read(text) for text in texts})


def _days(said: Counter[str], order: str | None) -> dict[str, str]:
    """A column of dates with no time of day. 1.2.10 is a version."""
    shaped = [text for text in said if re.search(r"\d{4}|\d[/ -]\w+[/ -]\d", text)]
    tried = [any(parse_date(text, way) for way in ORDERS) for text in shaped[:20]]
    if not shaped or len(shaped) < 0.75 * len(said) or sum(tried) < 0.75 * len(tried):
        return {}
    days = {
        t: d.date().isoformat() for t, d in read_dates(said, order).items() if d.time() == time()
    }
    return days if len(days) >= 0.75 * len(said) else {}


def _are_codes(said: Counter[str]) -> bool:
    """Choices whose spelling a number would lose: 3.10 beside 3.9, a common 22.10, or +44."""
    found = [re.fullmatch(r"\+?\d+(?:\.(\d{1,3}))?", text) for text in said]
    if not all(found) or len(said) > max(_FEW_VALUES, said.total() / 3):
        return False
    fractions = [each[1] for each in found if each and each[1]]
    shortest = min(map(len, fractions), default=0)
    few = len(said) <= _MAX_CODES and min(said.values(), default=0) >= 3
    few = few and any(map(int, fractions))  # 1.0 and 2.0 are how pandas writes whole numbers
    padded = any(f.endswith("0") and (few or (int(f) and len(f) > shortest)) for f in fractions)
    return padded or any(text.startswith("+") for text in said)


def _numbers(said: Counter[str], decimal: str | None) -> Labels:
    """Numbers, unless the column is a list of choices of which some are digits."""
    if not decimal and _are_codes(said):
        return Labels({}, {})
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


def merge_words(said: Counter[str]) -> dict[str, str]:
    """For each spelling, the commonest of those that differ from it in case or spacing."""
    styles = Counter(_style(text) for text in said.elements())
    values: dict[str, str] = {}
    for texts in _by_fold(said).values():
        votes: Counter[str] = Counter()
        for text in texts:
            votes[tidy(text)] += said[text]
        usual = min(votes, key=lambda text: (-votes[text], -styles[_style(text)], len(text), text))
        values |= dict.fromkeys(texts, usual)
    return values


def _words(said: Counter[str], quoted: bool) -> Labels:
    values = merge_words(said)
    met_once = sum(n == 1 for n in Counter(map(values.get, said.elements())).values())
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
