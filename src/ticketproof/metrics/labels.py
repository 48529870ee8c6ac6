"""A run broken down: precision, recall and confusions by label, and exact answers by slice."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import Any

from ticketproof import strict
from ticketproof.metrics.run import Run
from ticketproof.metrics.statistics import Rate
from ticketproof.strict import compact
from ticketproof.suite import Contract, Ticket
from ticketproof.suite.schema import listed_values

# Labels are written as JSON, so none of these can be one.
INVALID, ABSENT, A_VALUE = "(no valid answer)", "(left out)", "(a value)"
_FEW_VALUES = 20


@dataclass(frozen=True)
class LabelScore:
    label: str
    right: int
    expected: int
    given: int

    @property
    def precision(self) -> Rate | None:
        return Rate(self.right, self.given) if self.given else None

    @property
    def recall(self) -> Rate | None:
        return Rate(self.right, self.expected) if self.expected else None

    @property
    def f1(self) -> float:
        return 2 * self.right / (self.expected + self.given)


@dataclass(frozen=True)
class FieldScores:
    """Under gated credit. An open field, such as an amount, has the labels null and A_VALUE."""

    listed: bool
    right: Counter[str] = field(default_factory=Counter)
    confusions: Counter[tuple[str, str]] = field(default_factory=Counter)  # expected, given

    @cached_property
    def labels(self) -> list[LabelScore]:
        """The labels that were expected or given, the commonest first."""
        expected, given = self.right.copy(), self.right.copy()
        for (wanted, got), count in self.confusions.items():
            expected[wanted] += count
            given[got] += count
        names = sorted({*expected, *given} - {INVALID}, key=lambda name: (-expected[name], name))
        return [LabelScore(name, self.right[name], expected[name], given[name]) for name in names]

    def macro(self) -> tuple[float, float, float]:
        """Precision, recall and F1, averaged over the labels. An undefined one counts as 0."""
        return (
            fmean(score.right / (score.given or 1) for score in self.labels),
            fmean(score.right / (score.expected or 1) for score in self.labels),
            fmean(score.f1 for score in self.labels),
        )


def score_fields(run: Run) -> dict[str, FieldScores]:
    fields = {name: FieldScores(_is_listed(name, run.contract)) for name in run.contract.fields}
    for row in run.rows:
        verdict, expected = row.verdict, row.ticket.expected
        credited = verdict.gated
        is_wrong_label = verdict.schema_valid and verdict.eos and not verdict.exact
        given = strict.decode(row.answer.raw) if is_wrong_label else None
        for name, scores in fields.items():
            wanted = _label(expected, name, scores.listed)
            if name in credited:
                scores.right[wanted] += 1
            else:
                got = INVALID if given is None else _label(given, name, scores.listed)
                scores.confusions[wanted, got] += 1
    return fields


def _label(answer: Mapping[str, Any], name: str, listed: bool) -> str:
    if name not in answer:
        return ABSENT
    if (value := answer[name]) is None:
        return "null"
    return strict.compact(value) if listed else A_VALUE


def _is_listed(name: str, contract: Contract) -> bool:
    options = contract.fields[name].branches
    enumerated = all(listed_values(o) or o.get("type") == "null" for o in options)
    return enumerated or contract.values(name, _FEW_VALUES) is not None


def slice_of(ticket: Ticket, column: str) -> str:
    value = ticket.columns.get(column)
    if value is None or value == "":
        return "(none)"
    return value if isinstance(value, str) else compact(value)


def slices(run: Run, column: str) -> dict[str, Rate]:
    """By value, the largest slice first."""
    sizes: Counter[str] = Counter()
    exact: dict[str, int] = defaultdict(int)
    for row in run.rows:
        value = slice_of(row.ticket, column)
        sizes[value] += 1
        exact[value] += row.verdict.exact
    return {value: Rate(exact[value], size) for value, size in sizes.most_common()}
