"""Two runs on the same tickets: what moved, and is it more than noise?"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Literal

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
class Edits:
    """How the tickets themselves changed, by id."""

    added: list[str]
    removed: list[str]
    reworded: list[str]
    relabelled: list[dict[str, Any]]  # each with its label `before` and `after`


@dataclass(frozen=True)
class Comparison:
    before: "Run"
    after: "Run"

    @cached_property
    def pairs(self) -> dict[str, tuple["Row", "Row"]]:
        """By today's id, the tickets that both sides have with the same text and label."""
        same = self.after.contract.same
        return {
            new.ticket.id: (old, new)
            for old, new in self._counterparts
            if old.ticket.text == new.ticket.text
            and (old.ticket is new.ticket or same(old.ticket.expected, new.ticket.expected))
        }

    @cached_property
    def edits(self) -> Edits:
        olds, news = ({pair[side].ticket.id for pair in self._counterparts} for side in (0, 1))
        edited = [
            (a.ticket, b.ticket) for a, b in self._counterparts if b.ticket.id not in self.pairs
        ]
        same = self.after.contract.same
        return Edits(
            [row.ticket.id for row in self.after.rows if row.ticket.id not in news],
            [row.ticket.id for row in self.before.rows if row.ticket.id not in olds],
            [new.id for old, new in edited if old.text != new.text],
            [
                {"id": new.id, "before": old.expected, "after": new.expected}
                for old, new in edited
                if not same(old.expected, new.expected)
            ],
        )

    @cached_property
    def left_out(self) -> int:
        rows = len(self.before.rows) + len(self.after.rows) - len(self._counterparts)
        return rows - len(self.pairs)

    def gone(self, metric: str) -> int:
        """The tickets that had this metric's yes before, and can no longer be compared."""
        check = metrics(self.before.contract.scored)[metric].check
        assert check
        return sum(check(row.verdict) for row in self.unpaired)

    @cached_property
    def unpaired(self) -> list["Row"]:
        """The earlier rows whose ticket is gone, or has another text or label."""
        paired = {old.ticket.id for old, _ in self.pairs.values()}
        return [row for row in self.before.rows if row.ticket.id not in paired]

    @cached_property
    def _counterparts(self) -> list[tuple["Row", "Row"]]:
        """The same ticket on both sides: by id and text, else by text, else by id."""
        found: dict[str, tuple[Row, Row]] = {}
        left = list(self.before.rows)
        for names in (("ticket.id", "ticket.text"), ("ticket.text",), ("ticket.id",)):
            key, waiting = attrgetter(*names), defaultdict(list)
            for old in left:
                waiting[key(old)].append(old)
            for new in self.after.rows if left else ():
                if new.ticket.id not in found and (olds := waiting.get(key(new))):
                    found[new.ticket.id] = olds.pop(), new
            left = [old for olds in waiting.values() for old in olds]
        return [found[row.ticket.id] for row in self.after.rows if row.ticket.id in found]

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
        fields = [f for f in self.after.contract.scored if f in self.before.contract.scored]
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
    return None if old.answer.acts_like(new.answer) else "changed"
