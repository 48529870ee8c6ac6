"""One suite answered in one mode: what totals, comparisons and reports are made from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

from ticketproof.answer import Answer
from ticketproof.metrics.comparison import Comparison
from ticketproof.metrics.gates import Gate
from ticketproof.metrics.table import Totals
from ticketproof.metrics.verdict import Verdict, judge
from ticketproof.suite import Contract, Ticket
from ticketproof.suite.folder import Options
from ticketproof.suite.scoring import Scoring


@dataclass(frozen=True, slots=True)
class Row:
    ticket: Ticket
    answer: Answer
    verdict: Verdict
    tie: bool = False  # differs from its baseline by rounding alone

    @classmethod
    def judged(cls, ticket: Ticket, answer: Answer, contract: Contract, tie: bool = False) -> Self:
        return cls(ticket, answer, judge(answer, ticket.expected, contract), tie)


@dataclass(frozen=True)
class Run:
    suite: str
    split: str
    mode: str
    model: str
    contract: Contract
    rows: Sequence[Row]  # one for every selected ticket, whatever became of it
    suite_size: int  # tickets in the split, selected or not
    provenance: Mapping[str, Any] = field(default_factory=dict)  # device, versions, hashes
    options: Options = field(default_factory=Options)
    notes: Sequence[str] = ()  # what the reader of a report should know
    baseline: "Run | None" = None
    baseline_name: str = "the baseline"  # or, say, "the baseline at origin/main"
    base_gates: tuple[Gate, ...] | None = None  # those of the merge base; None if no ref is named
    dev_copies: int = 0  # of test tickets, which no mode has learned from
    prompt: str | None = None  # its file's stem
    examples: str | None = None  # such as "nearest:4"
    variant: str = ""  # what tells it from the suite's other runs in its mode, if there are any
    recorded: "Run | None" = None  # its snapshots in the working tree
    base_scoring: Scoring | None = None  # that of the merge base

    @property
    def name(self) -> str:
        return f"{self.mode} {self.variant}".rstrip()

    def scored_by(self, scoring: Scoring) -> "Run":
        """The same answers, and the same baseline, judged by other rules."""
        if scoring == self.contract.scoring:
            return self
        contract = self.contract.scored_by(scoring)
        rows = [Row.judged(row.ticket, row.answer, contract, row.tie) for row in self.rows]
        baseline = self.baseline and self.baseline.scored_by(scoring)
        return replace(self, contract=contract, rows=rows, baseline=baseline)

    @cached_property
    def totals(self) -> Totals:
        return Totals(self.rows, self.contract)

    @cached_property
    def against_baseline(self) -> Comparison | None:
        return Comparison(self.baseline, self) if self.baseline else None
