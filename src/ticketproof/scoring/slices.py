"""Exact answers by `family`, or by any other column of the tickets."""

from collections import Counter, defaultdict

from ticketproof.scoring.run import Run
from ticketproof.scoring.statistics import Rate
from ticketproof.strict import compact
from ticketproof.suite import Ticket


def slice_of(ticket: Ticket, column: str) -> str:
    value = ticket.columns.get(column)
    if value is None or value == "":
        return "(none)"
    return value if isinstance(value, str) else compact(value)


def slices(run: Run, column: str) -> dict[str, Rate]:
    """By value, the largest slice first."""
    sizes: Counter[str] = Counter()
    exact: dict[str, int] = defaultdict(int)
    for row in run.rows:
        value = slice_of(row.ticket, column)
        sizes[value] += 1
        exact[value] += row.verdict.exact
    return {value: Rate(exact[value], size) for value, size in sizes.most_common()}
