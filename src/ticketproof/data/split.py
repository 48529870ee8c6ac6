"""A stratified, repeatable line between dev and test, which no near-duplicates straddle."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ticketproof.data.similar import group_similar
from ticketproof.suite import Ticket

TEST_SHARE = 0.25
ENOUGH_TEST_TICKETS = 2000  # accuracy to about two points; the rest is better spent on learning


@dataclass(frozen=True)
class Split:
    dev: list[Ticket]
    test: list[Ticket]
    groups: list[list[Ticket]]  # of near-duplicates, and tickets that have none
    ignored_form: bool
    drawn: bool = True  # False when the user chose the line, which near-duplicates may straddle


def split_tickets(tickets: Sequence[Ticket], choices: Sequence[str], share: float | None) -> Split:
    """Balance the values of the `choices` fields. The order of `tickets` changes nothing."""
    share = share or _usual_share(len(tickets))
    shuffled = sorted(tickets, key=_shuffle_key)  # the first N of a split are a fair sample too
    for ignore_form in (False, True):
        groups = _groups(shuffled, ignore_form)
        tested = _choose(groups, choices, share)
        # A form or a long footer in every ticket makes them all look alike, and none is left.
        if 2 * len(tested) >= share * len(tickets) or len(groups) == len(tickets):
            break
    if not tested and len(groups) > 1:
        labels = Counter(str(group[0].expected) for group in groups)
        spared = max(reversed(groups), key=lambda group: labels[str(group[0].expected)])
        tested = {ticket.id for ticket in spared}
    dev = [ticket for ticket in shuffled if ticket.id not in tested]
    return Split(dev, [ticket for ticket in shuffled if ticket.id in tested], groups, ignore_form)


def split_in_order(tickets: Sequence[Ticket], ranks: Sequence[Any], share: float | None) -> Split:
    """Test is the highest-ranked share, such as the newest. Equal ranks stay together."""
    ordered = sorted(ranks)
    wanted = len(ranks) - max(1, round(len(ranks) * (share or _usual_share(len(ranks)))))
    cuts = (n for n in range(1, len(ranks)) if ordered[n] != ordered[n - 1])
    cut = min(cuts, key=lambda n: abs(n - wanted), default=None)
    shuffled = sorted(zip(tickets, ranks, strict=True), key=lambda pair: _shuffle_key(pair[0]))
    dev, test = list[Ticket](), list[Ticket]()
    for ticket, rank in shuffled:
        (test if cut and rank >= ordered[cut] else dev).append(ticket)
    return Split(dev, test, _groups(dev + test, False), False, drawn=False)


def _usual_share(tickets: int) -> float:
    return min(TEST_SHARE, ENOUGH_TEST_TICKETS / tickets)


def _shuffle_key(ticket: Ticket) -> tuple[bytes, str]:
    return hashlib.sha256(ticket.text.encode(errors="replace")).digest(), ticket.id


def _groups(tickets: list[Ticket], ignore_form: bool) -> list[list[Ticket]]:
    """The largest first, so that the small ones can make up the balance."""
    groups = defaultdict(list)
    numbers = group_similar([ticket.text for ticket in tickets], ignore_form)
    for ticket, number in zip(tickets, numbers, strict=True):
        groups[number].append(ticket)
    return sorted(groups.values(), key=len, reverse=True)


def _choose(groups: list[list[Ticket]], choices: Sequence[str], share: float) -> set[str]:
    """A group goes to test when that brings its labels nearer to their share so far."""
    seen: Counter[str] = Counter()
    in_test: Counter[str] = Counter()
    tested: set[str] = set()
    for group in groups:
        strata = Counter(stratum for ticket in group for stratum in _strata(ticket, choices))
        learnable = all(stratum in seen for stratum in strata)  # a label's first group is dev's
        seen.update(strata)
        if (
            learnable
            and sum(n * (share * seen[s] - in_test[s] - n / 2) for s, n in strata.items()) > 0
        ):
            in_test.update(strata)
            tested.update(ticket.id for ticket in group)
    return tested


def _strata(ticket: Ticket, choices: Sequence[str]) -> list[str]:
    return ["all", *(f"{name}={v!r}" for name in choices for v in values_of(ticket, name))]


def values_of(ticket: Ticket, field: str) -> list[Any]:
    """Its label or, in a set, its tags."""
    return value if isinstance(value := ticket.expected.get(field), list) and value else [value]
