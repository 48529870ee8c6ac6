"""Dev labels that are probably wrong, and copies across a suite's splits."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch.nn.functional import one_hot

from ticketproof.backends import open_backend
from ticketproof.modes.base import Inputs
from ticketproof.modes.fitted.kernels import Shard
from ticketproof.modes.fitted.labels import listed_labels
from ticketproof.modes.fitted.mode import Fitted
from ticketproof.modes.fitted.training import HeldOut
from ticketproof.modes.fitted.validation import Validation
from ticketproof.settings import Settings
from ticketproof.strict import compact, decode
from ticketproof.suite import Suite
from ticketproof.suite.tickets import copy_key
from ticketproof.text import clipped, counted

_SHOWN = 30
_SMOOTH = 3.0  # a ridge


@dataclass(frozen=True)
class Suspect:
    id: str
    field: str
    label: Any
    suggested: Any
    suspicion: float  # about 1 if nothing speaks for the label, and 0 if as much as for any
    text: str


@dataclass(frozen=True)
class Audit:
    checked: int  # different dev tickets
    suspect_labels: list[Suspect]  # the most suspect first
    copies: list[dict[str, Any]]

    def lines(self) -> Iterator[str]:
        found = counted(len(self.suspect_labels), "label")
        yield f"Of {self.checked:,} dev tickets, the others doubt {found}, the surest first:"
        for each in self.suspect_labels[:_SHOWN]:
            change = f"{compact(each.label)} → {compact(each.suggested)}"
            yield f"{each.id}, {each.field}: {clipped(change, 200)}"
            yield f"  {clipped(each.text, 200)}"
        yield f"Texts in two splits, or with two labels: {len(self.copies):,}"
        for copy in self.copies[:_SHOWN]:
            places = ", ".join(f"{each['split']} {each['id']}" for each in copy["tickets"][:10])
            yield f"  {places}{'' if copy['same_label'] else ' (the labels differ)'}"
        if max(len(self.suspect_labels), len(self.copies)) > _SHOWN:
            yield "--json lists them all."


def audit(suite: Suite, settings: Settings) -> Audit:
    """Each dev ticket is judged by what `fitted` learns from the others."""
    mode = Fitted("fitted", Inputs.of(suite, "test"), open_backend(settings), settings)
    dev = {ticket.id: ticket for ticket in suite.learnable()}
    held = HeldOut.of(list(dev.values()), suite.contract, mode.remembering_encoders())
    suspects = []
    for name, validation in zip(suite.contract.fields, held.validations, strict=True):
        if name not in suite.contract.scored:
            continue
        support = _support(held, validation, listed_labels(name, suite.contract) is not None)
        judged = zip(held.tickets, validation.truths, validation.options, support, strict=False)
        for ticket, label, options, share in judged:
            if (best := next(iter(options))) != label:
                values = ticket.expected.get(name), decode(best or "null")
                suspects.append(Suspect(ticket.id, name, *values, 1 - share, dev[ticket.id].text))
    suspects.sort(key=lambda each: -each.suspicion)
    return Audit(len(held.best), suspects, list(_copies(suite)))


def _support(held: HeldOut, validation: Validation, listed: bool) -> list[float]:
    """What the other tickets say for each one's label, as a share of what they say for the best.

    The classifier follows single neighbours, wrong ones too, so a smoother one ranks labels.
    """
    truths = validation.truths
    if not listed or validation.heads.reader:
        pairs = zip(validation.options, truths, strict=True)
        return [options.get(truth, 0) / max(options.values()) for options, truth in pairs]
    codes = torch.from_numpy(np.unique(truths, return_inverse=True)[1])
    _, scores, _ = Shard.fit(held.encoded[: len(truths)], one_hot(codes).float(), ridge=_SMOOTH)
    scores = scores.mean(2)
    return (scores.gather(1, codes[:, None])[:, 0] / scores.amax(1).clamp(min=1e-6)).tolist()


def _copies(suite: Suite) -> Iterator[dict[str, Any]]:
    groups = defaultdict(list)
    for split in filter(suite.has, ("dev", "test", "calibration")):
        for ticket in suite.read(split):
            groups[copy_key(ticket.text)].append((split, ticket))
    for group in (group for group in groups.values() if len(group) > 1):
        same = all(
            suite.contract.same(ticket.expected, group[0][1].expected) for _, ticket in group
        )
        if not same or len({split for split, _ in group}) > 1:
            tickets = [{"split": split, "id": ticket.id} for split, ticket in group]
            yield {"tickets": tickets, "same_label": same}
