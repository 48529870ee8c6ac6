"""Answers read back from a baseline, for reviewing a change where there is no model."""

from ticketproof.answer import Answer
from ticketproof.backends import Identity
from ticketproof.baselines import Baseline, Entry, Setup, read_baseline, recorded_paths
from ticketproof.errors import TicketproofError
from ticketproof.experiment.plan import Trial
from ticketproof.modes import Mode
from ticketproof.settings import DEFAULT_MODEL, DEFAULT_MODES

_CHAT_MODES = (*DEFAULT_MODES, "scored")  # the others name a baseline after something else


class Playback:
    """Stands in for an `Answerer`."""

    batch_size = 256

    def __init__(self, trial: Trial, mode: Mode) -> None:
        self.trial, self.mode = trial, mode
        self._baseline = _choose_baseline(trial, mode.settings.model)
        self._setup = Setup.of(trial.suite, {})
        self.identity = Identity(self._baseline.model, {"source": "snapshots"})
        self.notes = ["These answers come from the snapshots; no model ran."]

    def answer(self, index: int) -> Answer:
        ticket, contract = self.trial.tickets[index], self.trial.suite.contract
        if why := self._baseline.why_outdated(ticket, self._setup, contract):
            return Answer.failed(f"the baseline is out of date: {why}")
        return self._baseline.entries[ticket.id].answer

    def is_tie(self, entry: Entry, today: Answer) -> bool:
        return False


def _choose_baseline(trial: Trial, model: str | None) -> Baseline:
    """The only one there is or, among several, that of the chosen model."""
    paths = recorded_paths(trial.snapshots, trial.suite.name, trial.split, trial.mode)
    found = {baseline.model: baseline for baseline in map(read_baseline, paths) if baseline}
    wanted = model or DEFAULT_MODEL
    if wanted in found:
        return found[wanted]
    if len(found) == 1 and (model is None or trial.mode not in _CHAT_MODES):
        return next(iter(found.values()))
    others = f"; choose the model among {', '.join(found)}" if found else ""
    raise TicketproofError(f"{trial.snapshots}: no baseline of {trial.name} for {wanted}{others}")
