"""One suite's part of the page: its tables, and the address of each count's tickets."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from urllib.parse import urlencode

from ticketproof.metrics.comparison import Comparison
from ticketproof.metrics.gates import GateResult
from ticketproof.metrics.labels import slices
from ticketproof.metrics.run import Run
from ticketproof.metrics.statistics import Rate
from ticketproof.metrics.verdict import FAILURES, failure
from ticketproof.reporting import groups
from ticketproof.reporting.report import COSTS, Cell, Section, metric_table
from ticketproof.text import printable

Spans = Iterator[tuple[str, str | None]]  # pieces of a sentence, and where each links to

_MAX_COLUMNS = 20
_MAX_SLICES = 30
_COUNT = r"(?<![\d.,])(\d[\d,]*)"


@dataclass(frozen=True)
class Slicing:
    column: str
    values: int  # all of them, shown or not
    rates: dict[str, list[Rate | None]]  # for the largest slices, a rate for each run


@dataclass(frozen=True)
class Breakdown:
    section: Section
    gates: Sequence[GateResult]

    @cached_property
    def moved(self) -> list[Run]:
        """The runs whose answers differ from their baseline's, the greatest loss first."""
        pairs = [pair for run in self.section.runs if (pair := run.against_baseline)]
        pairs.sort(key=lambda pair: pair.counts["fixed"] - pair.counts["broken"])
        return [pair.after for pair in pairs if pair.changes]

    @property
    def failed(self) -> list[GateResult]:
        return [gate for gate in self.gates if gate.status == "failed"]

    @property
    def urgency(self) -> tuple[bool, ...]:
        """The page opens on the suite that has the most."""
        return bool(self.failed), bool(self.section.edits), bool(self.moved)

    @cached_property
    def rivals(self) -> list[Comparison]:
        """The comparisons among today's runs that the page shows."""
        ranked = (rank.against_best for rank in self.section.ranking if self.section.has_variants)
        return [*self.section.comparisons, *filter(None, ranked)]

    @cached_property
    def failure_rates(self) -> dict[str, list[Rate]]:
        counts = [Counter(failure(r, run.contract) for r in run.rows) for run in self.section.runs]
        return {
            kind: [Rate(count[kind], count.total()) for count in counts]
            for kind in FAILURES
            if any(count[kind] for count in counts)
        }

    @property
    def costs(self) -> dict[str, list[Cell]]:
        return {name: cells for name, cells in metric_table(self.section).items() if name in COSTS}

    @cached_property
    def slicings(self) -> list[Slicing]:
        runs = self.section.runs
        columns = dict.fromkeys(name for row in runs[0].rows for name in row.ticket.columns)
        found = []
        for column in islice(sorted(columns, key=lambda name: name != "family"), _MAX_COLUMNS):
            first = slices(runs[0], column)
            # One value, or a new one on most tickets as with a date, makes no slices.
            if 1 < len(first) <= max(_MAX_SLICES, len(runs[0].rows) // 2):
                each = [first, *(slices(run, column) for run in runs[1:])]
                rates = {v: [rates.get(v) for rates in each] for v in islice(first, _MAX_SLICES)}
                found.append(Slicing(column, len(first), rates))
        return found

    def address(self, run: Run | None = None, show: str = "", **more: str) -> str:
        view = {"suite": self.section.suite, "run": run.name if run else "", "show": show}
        view |= {"at": "tickets", **more}
        return "#" + urlencode({key: printable(value) for key, value in view.items() if value})

    def finding_spans(self, text: str, comparison: Comparison) -> Spans:
        run = comparison.after
        rival = groups.BASELINE if comparison.before is run.baseline else comparison.before.name
        fixed, broken, changed = (
            groups.of_change(c, rival) for c in ("fixed", "broken", "changed")
        )
        patterns = {f"{_COUNT} fixed": fixed, rf"(?<=\()\+{_COUNT}(?= -)": fixed}
        patterns |= {f"{_COUNT} broken": broken, rf"(?<=\d )-{_COUNT}(?=, p)": broken}
        if comparison.before is run.baseline:
            patterns |= {
                f"{_COUNT} tickets? compared": "compared",
                f"{_COUNT} left out": "left out",
            }
        return self._spans(text, run, patterns | {f"{_COUNT} merely changed": changed})

    def gate_spans(self, gate: GateResult) -> Spans:
        run = next((run for run in self.section.runs if run.name == gate.name), None)
        if not (run and gate.metric) or self._is_rescored(gate, run):
            return iter([(gate.reason, None)])
        if not (yes := self._counted_by(gate.metric, run)):
            return iter([(gate.reason, None)])
        patterns = {
            f"{_COUNT} fixed": groups.of_change("fixed", groups.BASELINE, gate.metric),
            f"{_COUNT} broken": groups.of_loss(gate.metric),
            f"{_COUNT} tickets?(?= that can no longer)": groups.of_gone(yes),
            rf"(?<=\(){_COUNT}(?=/)": yes,
        }
        return self._spans(gate.reason, run, patterns)

    def edit_spans(self, line: str) -> Spans:
        """A line about the yardstick, which the runs with a baseline share."""
        for run in self.section.runs:
            edits = vars(run.against_baseline.edits) if run.against_baseline else {}
            for name in (edit["id"] for edit in edits.get("relabelled", ())):
                if line.startswith(start := f"Relabelled {name}:"):
                    link = start[:-1], self.address(ticket=name)
                    return iter([link, (line.removeprefix(start[:-1]), None)])
            for what, tickets in edits.items():
                if re.match(f"{len(tickets):,} tickets? {what}", line):
                    return self._spans(line, run, {f"^{_COUNT} tickets? {what}": what})
        return iter([(line, None)])

    def _counted_by(self, metric: str, run: Run) -> str | None:
        for field, scores in run.totals.field_scores.items():
            if metric.startswith(prefix := f"recall.{field}."):
                score = scores.by_name.get(metric.removeprefix(prefix))
                return groups.of_hit(field, score.label) if score else None
        rate = run.totals.rates.get(metric)
        return groups.sides(metric)[0] if rate and not metric.endswith("fields") else None

    @staticmethod
    def _is_rescored(gate: GateResult, run: Run) -> bool:
        """Its counts are by the merge base's rules of scoring, which the list does not follow."""
        return "merge base" in gate.gate and run.base_scoring not in (None, run.contract.scoring)

    def _spans(self, text: str, run: Run, patterns: Mapping[str, str]) -> Spans:
        found = [(re.search(pattern, text), group) for pattern, group in patterns.items()]
        done = 0
        for match, group in sorted(((m, g) for m, g in found if m), key=lambda f: f[0].start()):
            if match[1] != "0":
                yield from (
                    (text[done : match.start()], None),
                    (match[0], self.address(run, group)),
                )
                done = match.end()
        yield text[done:], None
