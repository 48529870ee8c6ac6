"""Everything that a session found, with the table and findings that every format shows."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from statistics import fmean

from ticketproof.metrics.comparison import Comparison
from ticketproof.metrics.gates import ACCEPTED, GateResult, check_gates, gates_of
from ticketproof.metrics.run import Row, Run
from ticketproof.metrics.statistics import SIGNIFICANCE, Rate, holm
from ticketproof.metrics.table import metrics, overhead
from ticketproof.reporting import wording
from ticketproof.text import counted, duration, p_value

COSTS = ["time", "latency_mean", "latency_median", "latency_p95"]
COSTS += ["prompt_tokens", "answer_tokens", "cached", "drafted", "retries", "ties"]
RANKING_NOTE = (
    "Tokens are the means of the prompt and the answer. "
    "The counts are of tickets that only this run, or only the best, gets exact. "
    "Each p is corrected for the number of comparisons (Holm)."
)
_RANKED = ("exact", "schema_valid", "latency_mean", "prompt_tokens", "answer_tokens")


@dataclass(frozen=True)
class Rank:
    run: Run
    against_best: Comparison | None = None  # None for the best itself
    p_holm: float = 1.0  # corrected for the number of runs that are tested against the best

    @property
    def verdict(self) -> str:
        if not (pair := self.against_best):
            return "the best"
        word = "worse" if self.p_holm < SIGNIFICANCE else "within noise"
        return (
            f"{word} (+{pair.counts['fixed']:,} -{pair.counts['broken']:,}, {p_value(self.p_holm)})"
        )


@dataclass(frozen=True)
class Section:
    """One suite, with its modes side by side."""

    runs: Sequence[Run]

    @property
    def suite(self) -> str:
        return self.runs[0].suite

    @property
    def models(self) -> list[str]:
        """The models that answered. `majority` and `tfidf` have "none"."""
        names = dict.fromkeys(run.model for run in self.runs)
        return [name for name in names if name != "none"] or ["no model"]

    @property
    def has_variants(self) -> bool:
        return any(run.variant for run in self.runs)

    @cached_property
    def ranking(self) -> list["Rank"]:
        """The best first, and each other run tested against it."""
        best, *others = sorted(self.runs, key=lambda run: -run.totals.rates["exact"].value)
        pairs = [Comparison(best, run) for run in others]
        corrected = holm([pair.p_value for pair in pairs])
        return [Rank(best), *map(Rank, others, pairs, corrected)]

    @cached_property
    def scope(self) -> str:
        """Such as "20 of 192 test tickets"."""
        selected = len({row.ticket.id for run in self.runs for row in run.rows})
        size = max(selected, self.runs[0].suite_size)
        whole = counted(size, f"{self.runs[0].split} ticket")
        return whole if selected == size else f"{selected:,} of {whole}"

    @cached_property
    def ranked(self) -> list[Run]:
        """From the fewest exact answers to the most."""
        return sorted(self.runs, key=lambda run: run.totals.rates["exact"].value)

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """Constrained against free, as in the studies, and each mode against the next best."""
        if self.has_variants:  # the ranking compares those
            return []
        study = self._study
        others = [
            (worse, better)
            for worse, better in pairwise(self.ranked)
            if {worse.mode, better.mode} != {"free", "constrained"}
        ]
        return [Comparison(*pair) for pair in ([study, *others] if study else others)]

    @cached_property
    def overhead(self) -> float | None:
        """Of constrained over free."""
        return overhead(self._study[0].totals, self._study[1].totals) if self._study else None

    @cached_property
    def edits(self) -> list[str]:
        """How the yardstick changed, which a reviewer must see before any verdict."""
        lines = []
        for run in self.runs:
            if copies := run.dev_copies:
                lines += [
                    f"Left out of dev, as copies of test tickets: {counted(copies, 'ticket')}."
                ]
            if (comparison := run.against_baseline) and (old := comparison.before):
                lines += [f"The suite was {old.suite}."] * (old.suite != run.suite)
                lines += [f"The model was {old.model}."] * (old.model != run.model)
                lines += wording.edits(comparison.edits)
                lines += wording.scoring_edits(run)
                today, before = gates_of(run)
                for what, own, other in (("removed", before, today), ("added", today, before)):
                    changed = [gate for gate in own if before and gate not in other]
                    lines += [f"Gate {what}: {run.mode}, {gate}" for gate in changed]
        return list(dict.fromkeys(lines))

    @property
    def broken(self) -> list[tuple[Run, Row, Row]]:
        """Each ticket that was exact in the baseline and is not, with its rows then and now."""
        return [
            (run, *comparison.pairs[name])
            for run in self.runs
            if (comparison := run.against_baseline)
            for name, change in comparison.changes.items()
            if change == "broken"
        ]

    @property
    def notes(self) -> list[str]:
        """The runs' notes, each once, with its modes unless all of them have it."""
        modes = defaultdict(list)
        for run in self.runs:
            for note in dict.fromkeys(run.notes):
                modes[note].append(run.name)
        return [
            note if len(names) == len(self.runs) else f"{', '.join(names)}: {note}"
            for note, names in modes.items()
        ]

    @property
    def _study(self) -> tuple[Run, Run] | None:
        runs = {run.mode: run for run in self.runs}
        both = {"free", "constrained"} <= runs.keys() and not self.has_variants
        return (runs["free"], runs["constrained"]) if both else None


@dataclass(frozen=True)
class Report:
    runs: Sequence[Run]
    complete: bool  # false when the session was interrupted
    notes: Sequence[str] = ()
    partial: bool = False  # tickets or gated modes were left out by selection
    missing: Sequence[GateResult] = ()  # what should have been checked, and had no run
    accepted: Collection[str] = ()  # lines by which a person accepts a failure

    @cached_property
    def sections(self) -> list[Section]:
        suites = defaultdict(list)
        for run in self.runs:
            if run.rows:
                suites[run.suite, run.split].append(run)
        return [Section(runs) for runs in suites.values()]

    @cached_property
    def gates(self) -> list[GateResult]:
        shortfall = None
        if not self.complete:
            shortfall = "the run was interrupted"
        elif self.partial:
            shortfall = "tickets or modes were left out"
        checked = (result for part in self.sections for result in check_gates(part.runs, shortfall))
        return [result.given(self.accepted) for result in (*checked, *self.missing)]

    @property
    def acceptance(self) -> list[str]:
        """How a person can accept the failures that a change brings, if any can be."""
        lines = [gate.accept for gate in self.gates if gate.accept]
        advice = f"If the loss is intended, add this to {ACCEPTED} at the top of the repository:"
        return [advice, *lines] if lines else []

    @property
    def failed_gates(self) -> list[str]:
        return [str(result) for result in self.gates if result.status == "failed"]

    @property
    def warning(self) -> str | None:
        if self.complete:
            return None
        return "The run was interrupted: unanswered tickets count as errors."


@dataclass(frozen=True)
class Cell:
    value: str
    aside: str = ""  # an interval, or a caveat


@dataclass(frozen=True)
class Finding:
    subject: str
    verdict: str
    details: list[str]
    tone: str  # "good", "bad" or "plain"


def metric_table(section: Section) -> dict[str, list[Cell]]:
    """By metric, a cell for each run. A metric that no run has is left out."""
    contract = section.runs[0].contract
    hidden = ["ungated_fields."]  # and F1, but for tags, where accuracy says too little
    hidden += [
        f"{a}_f1.{f}"
        for f in contract.scored
        if contract.kind(f) != "set"
        for a in ("macro", "micro")
    ]
    named = [n for n in metrics(contract.scored) if n not in hidden and not n.startswith(hidden[0])]
    order = ["model"] if len(section.models) > 1 else []
    order += ["tickets"] if len({len(run.rows) for run in section.runs}) > 1 else []
    order += [name for name in named if name not in COSTS]
    order += COSTS
    columns = [dict(_cells(run)) for run in section.runs]
    return {
        metric: [column.get(metric, Cell("–")) for column in columns]
        for metric in order
        if any(metric in column for column in columns)
    }


def ranking_table(section: Section) -> list[list[str]]:
    """A heading, and a row for each run."""
    rows = [["", "exact", "schema-valid", "latency", "tokens", "against the best"]]
    for rank in section.ranking:
        cells, none = dict(_cells(rank.run)), Cell("–")
        exact, valid, latency, *tokens = (cells.get(name, none) for name in _RANKED)
        counts = none.value if none in tokens else " + ".join(cell.value for cell in tokens)
        figures = [f"{exact.value} ({exact.aside})", valid.value, latency.value, counts]
        rows.append([rank.run.name, *figures, rank.verdict])
    return rows


def _cells(run: Run) -> Iterator[tuple[str, Cell]]:
    totals = run.totals
    yield "model", Cell(run.model)
    yield "tickets", Cell(f"{len(run.rows):,}")
    for name, metric in metrics(run.contract.scored).items():
        if isinstance(value := totals.values.get(name), Rate):
            yield name, Cell(metric.show(value.value), wording.span(value))
        elif value is not None:
            doubtful = name == "calibration_error" and not totals.calibrated
            sped_up = metric.is_time and totals.events["drafted"] > 0
            yield (
                name,
                Cell(metric.show(value), "uncalibrated" * doubtful + "with drafts" * sped_up),
            )
    if timed := len(totals.timings):
        aside = f"{timed:,} timed" if timed < len(run.rows) else ""
        yield "time", Cell(duration(totals.seconds), aside)
    for kind, counts in totals.tokens.items():
        if counts:
            yield f"{kind}_tokens", Cell(f"{fmean(counts):,.1f}", "mean")
    for event, count in totals.events.items():
        if count:
            yield event, Cell(f"{count:,}")


def findings(section: Section) -> list[Finding]:
    """Each run against its baseline, then the modes against each other."""
    found = [
        finding(f"{run.name} against {run.baseline_name}", run.against_baseline)
        for run in section.runs
        if run.against_baseline
    ]
    for pair in section.comparisons:
        subject = f"{pair.after.mode} against {pair.before.mode}"
        found.append(finding(subject, pair, with_metrics=False))
    if section.overhead is not None:
        found.append(
            Finding("time of constrained over free", f"{section.overhead:+.1%}", [], "plain")
        )
    return found


def finding(subject: str, comparison: Comparison, with_metrics: bool = True) -> Finding:
    details = [wording.details(comparison), with_metrics and wording.moved_metrics(comparison)]
    details += wording.lost_labels(comparison) if with_metrics else []
    tone = "plain"
    if (exact := comparison.shifts.get("exact")) and exact.significant:
        tone = "good" if exact.difference > 0 else "bad"
    return Finding(subject, wording.verdict(comparison), [d for d in details if d], tone)
