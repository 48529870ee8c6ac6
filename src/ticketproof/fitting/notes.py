"""What the reader of a report should know about a fit."""

import math
from collections.abc import Iterator, Sequence

from ticketproof.fitting.calibration import RISK
from ticketproof.fitting.labels import ABSENT, listed_labels
from ticketproof.fitting.selection import Contest
from ticketproof.suite import Contract

_SHOWN = 10


def field_notes(contest: Contest, seen: Sequence[str], contract: Contract) -> Iterator[str]:
    """`seen` holds the field's labels in dev."""
    target, right, asks = contest.heads.target, contest.right, contest.weighing.asks
    methods = ["a classifier", *["a reader of the ticket's values"] * bool(contest.heads.reader)]
    methods += ["the language model with examples"] * asks
    yield (
        f"{target.name}: {' and '.join(methods)}; "
        f"right on {sum(right):,} of {len(right):,} held-out dev tickets."
    )
    listed, in_dev, classes = listed_labels(target.name, contract) or [], set(seen), target.classes
    described = {classes[code] for code in target.descriptions(contract).values()}
    if lacking := [label for label in listed if label not in in_dev and label in described]:
        yield f"{target.name}: known only by name, since dev has no example: {_list(lacking)}."
    learned = described | in_dev.intersection(classes)
    if not asks and (lost := [label for label in listed if label not in learned | {ABSENT}]):
        unless = ", unless a ticket spells them out" * bool(target.finder)
        yield f"{target.name}: unreachable for want of dev tickets{unless}: {_list(lost)}."


def threshold_note(
    least: float | None, confidences: Sequence[float], exact: Sequence[bool], precision: float
) -> str:
    wanted = f"{100 * precision:g}% precision"
    held_out = f"Of {len(exact):,} held-out dev tickets, {sum(exact):,} are exact."
    if least is None:
        needed = math.ceil(math.log(RISK) / math.log(precision))
        few = f" Showing it takes at least {needed:,}." * (sum(exact) < needed)
        return f"{held_out} No threshold reaches {wanted}, so every ticket needs review.{few}"
    accepted = [right for c, right in zip(confidences, exact, strict=True) if c >= least]
    return (
        f"{held_out} For {wanted}, a ticket needs review below a confidence of {least:.3f}: "
        f"that accepts {len(accepted):,} of them, and {sum(accepted):,} of those are exact."
    )


def _list(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - _SHOWN:,} more" * (len(labels) > _SHOWN)
    return ", ".join(labels[:_SHOWN]) + more
