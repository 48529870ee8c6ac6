"""A run broken down: precision, recall and confusions by label, and exact answers by slice."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from ticketproof.metrics.statistics import Rate
from ticketproof.strict import compact

if TYPE_CHECKING:
    from ticketproof.metrics.run import Row, Run
    from ticketproof.suite import Contract, Ticket

# Labels are written as JSON, so none of these can be one.
INVALID, ABSENT, A_VALUE, NO_TAG = "(no valid answer)", "(left out)", "(a value)", "(no such tag)"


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
    """Under gated credit. A set's labels are its tags, and an open field's are null and A_VALUE."""

    kind: str  # "listed", "set" or "open"
    right: Counter[str] = field(default_factory=Counter)
    confusions: Counter[tuple[str, str]] = field(default_factory=Counter)  # expected, given

    @cached_property
    def labels(self) -> list[LabelScore]:
        """The labels that were expected or given, the commonest first."""
        expected, given = self.right.copy(), self.right.copy()
        for (wanted, got), count in self.confusions.items():
            expected[wanted] += count
            given[got] += count
        names = sorted({*expected, *given} - {INVALID, NO_TAG}, key=lambda n: (-expected[n], n))
        return [LabelScore(name, self.right[name], expected[name], given[name]) for name in names]

    def macro(self) -> tuple[float, float, float]:
        """Precision, recall and F1, averaged over the labels. An undefined one counts as 0."""
        return (
            fmean(score.right / (score.given or 1) for score in self.labels),
            fmean(score.right / (score.expected or 1) for score in self.labels),
            fmean(score.f1 for score in self.labels),
        )

    @property
    def micro_f1(self) -> float:
        return 2 * self.right.total() / sum(score.expected + score.given for score in self.labels)

    @cached_property
    def by_name(self) -> dict[str, LabelScore]:
        return {label_name(score.label): score for score in self.labels}


def label_name(written: str) -> str:
    """A label as gates and summaries name it: its JSON, or a string's own text."""
    return str(json.loads(written)) if written.startswith('"') else written


class Outcome(NamedTuple):
    """What became of one label of one ticket."""

    field: str
    expected: str
    given: str
    is_right: bool


def score_fields(rows: Sequence["Row"], contract: "Contract") -> dict[str, FieldScores]:
    fields = {name: FieldScores(contract.kind(name)) for name in contract.scored}
    for row in rows:
        for name, expected, given, is_right in outcomes(row, contract):
            if is_right:
                fields[name].right[expected] += 1
            else:
                fields[name].confusions[expected, given] += 1
    return fields


def outcomes(row: "Row", contract: "Contract") -> Iterator[Outcome]:
    verdict, expected = row.verdict, row.ticket.expected
    is_wrong_label = verdict.schema_valid and verdict.eos and not verdict.exact
    answer = contract.read(row.answer.raw).value if is_wrong_label else None
    for name in contract.scored:
        is_right = name in verdict.gated
        if (kind := contract.kind(name)) == "set":
            wanted = _tags(expected, name, contract)
            got = wanted if is_right else _tags(answer or {}, name, contract)
            missed = INVALID if answer is None else NO_TAG
            for key, tag in wanted.items():
                yield Outcome(name, tag, tag if key in got else missed, key in got)
            yield from (Outcome(name, NO_TAG, t, False) for k, t in got.items() if k not in wanted)
        elif is_right:
            yield Outcome(name, label := _label(expected, name, kind), label, True)
        else:
            instead = INVALID if answer is None else _label(answer, name, kind)
            yield Outcome(name, _label(expected, name, kind), instead, False)


def _label(answer: Mapping[str, Any], name: str, kind: str) -> str:
    if name not in answer:
        return ABSENT
    if (value := answer[name]) is None:
        return "null"
    return compact(value) if kind == "listed" else A_VALUE


def _tags(answer: Mapping[str, Any], name: str, contract: "Contract") -> dict[str, str]:
    """Each tag as it is written, under the spelling by which it is compared."""
    tags = answer[name] if isinstance(answer.get(name), list) else []
    keys = contract.scoring.normalised(name, tags)
    return dict(zip(map(compact, keys), map(compact, tags), strict=True))


def slice_of(ticket: "Ticket", column: str) -> str:
    value = ticket.columns.get(column)
    if value is None or value == "":
        return "(none)"
    return value if isinstance(value, str) else compact(value)


def slices(run: "Run", column: str) -> dict[str, Rate]:
    """By value, the largest slice first."""
    sizes: Counter[str] = Counter()
    exact: dict[str, int] = defaultdict(int)
    for row in run.rows:
        value = slice_of(row.ticket, column)
        sizes[value] += 1
        exact[value] += row.verdict.exact
    return {value: Rate(exact[value], size) for value, size in sizes.most_common()}
