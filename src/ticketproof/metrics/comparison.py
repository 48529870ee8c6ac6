"""Two runs on the same tickets: what moved, and is it more than noise?"""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from ticketproof.metrics.statistics import SIGNIFICANCE, mcnemar, paired_interval
from ticketproof.metrics.table import metrics
from ticketproof.text import p_value

if TYPE_CHECKING:
    from ticketproof.metrics.run import Row, Run

Change = Literal["fixed", "broken", "changed"]


@dataclass(frozen=True)
class Shift:
    """How one metric moved over the paired tickets."""

    pairs: int  # never zero
    held: int  # true on both sides
    gained: int
    lost: int

    @property
    def before(self) -> float:
        return (self.held + self.lost) / self.pairs

    @property
    def after(self) -> float:
        return (self.held + self.gained) / self.pairs

    @property
    def difference(self) -> float:
        return (self.gained - self.lost) / self.pairs

    @property
    def interval(self) -> tuple[float, float]:
        return paired_interval(self.gained, self.lost, self.pairs)

    @cached_property
    def p_value(self) -> float:
        return mcnemar(self.gained, self.lost)

    @property
    def significant(self) -> bool:
        return self.p_value < SIGNIFICANCE

    def __str__(self) -> str:
        direction = "better" if self.gained > self.lost else "worse"
        verdict = f"significantly {direction}" if self.significant else "within noise"
        return f"{self.gained:,} fixed, {self.lost:,} broken: {verdict} ({p_value(self.p_value)})"


@dataclass(frozen=True)
class Comparison:
    before: "Run"
    after: "Run"

    @cached_property
    def pairs(self) -> dict[str, tuple["Row", "Row"]]:
        """By id, the tickets that both sides have with the same text and label."""
        earlier = {row.ticket.id: row for row in self.before.rows}
        same = self.after.contract.same
        return {
            new.ticket.id: (old, new)
            for new in self.after.rows
            if (old := earlier.get(new.ticket.id))
            and old.ticket.text == new.ticket.text
            and (old.ticket is new.ticket or same(old.ticket.expected, new.ticket.expected))
        }

    @cached_property
    def left_out(self) -> int:
        ids = {row.ticket.id for run in (self.before, self.after) for row in run.rows}
        return len(ids) - len(self.pairs)

    @cached_property
    def changes(self) -> dict[str, Change]:
        """By id, the paired tickets whose answer differs."""
        return {name: kind for name, pair in self.pairs.items() if (kind := _change(*pair))}

    @cached_property
    def counts(self) -> Counter[Change]:
        return Counter(self.changes.values())

    @cached_property
    def shifts(self) -> dict[str, Shift]:
        """Each yes-or-no metric of both sides, by name. Empty when no ticket is paired."""
        if not self.pairs:
            return {}
        verdicts = Counter((old.verdict, new.verdict) for old, new in self.pairs.values())
        fields = [f for f in self.after.contract.fields if f in self.before.contract.fields]
        shifts = {}
        for name, check in ((name, m.check) for name, m in metrics(fields).items() if m.check):
            table: Counter[tuple[bool, bool]] = Counter()
            for (old, new), tickets in verdicts.items():
                table[check(old), check(new)] += tickets
            cells = table[True, True], table[False, True], table[True, False]
            shifts[name] = Shift(len(self.pairs), *cells)
        return shifts

    @property
    def p_value(self) -> float:
        return mcnemar(self.counts["fixed"], self.counts["broken"])


def _change(old: "Row", new: "Row") -> Change | None:
    if old.verdict.exact != new.verdict.exact:
        return "fixed" if new.verdict.exact else "broken"
    same = (old.answer.raw, old.answer.finish_reason) == (new.answer.raw, new.answer.finish_reason)
    return None if same else "changed"
