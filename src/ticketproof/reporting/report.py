"""Everything that a session found, ready to be shown."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from ticketproof.reporting.gates import GateResult, check_gates
from ticketproof.reporting.wording import counted
from ticketproof.scoring.comparison import Comparison
from ticketproof.scoring.run import Run
from ticketproof.scoring.totals import overhead


@dataclass(frozen=True)
class Section:
    """One suite, with its modes side by side."""

    runs: Sequence[Run]

    @property
    def suite(self) -> str:
        return self.runs[0].suite

    @property
    def models(self) -> list[str]:
        """The models that answered. "none" is what `majority` and `tfidf` have."""
        names = dict.fromkeys(run.model for run in self.runs)
        return [name for name in names if name != "none"] or ["no model"]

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

    @property
    def notes(self) -> list[str]:
        """The runs' notes, each once, with its modes unless all of them have it."""
        modes = defaultdict(list)
        for run in self.runs:
            for note in dict.fromkeys(run.notes):
                modes[note].append(run.mode)
        return [
            note if len(names) == len(self.runs) else f"{', '.join(names)}: {note}"
            for note, names in modes.items()
        ]

    @property
    def _study(self) -> tuple[Run, Run] | None:
        runs = {run.mode: run for run in self.runs}
        both = {"free", "constrained"} <= runs.keys()
        return (runs["free"], runs["constrained"]) if both else None


@dataclass(frozen=True)
class Report:
    runs: Sequence[Run]
    complete: bool  # false when the session was interrupted
    notes: Sequence[str] = ()
    partial: bool = False  # tickets or gated modes were left out by selection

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
        return [result for part in self.sections for result in check_gates(part.runs, shortfall)]

    @property
    def failed_gates(self) -> list[str]:
        return [str(result) for result in self.gates if result.status == "failed"]

    @property
    def warning(self) -> str | None:
        if self.complete:
            return None
        return "The run was interrupted: unanswered tickets count as errors."
