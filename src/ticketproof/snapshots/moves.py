"""Tickets that went to another suite, as when one is split or two are merged."""

from collections.abc import Sequence
from dataclasses import replace

from ticketproof.files import digest
from ticketproof.metrics.run import Row, Run

_Key = tuple[str, str, str]


def follow_tickets(runs: Sequence[Run], dropped: Sequence[Run]) -> tuple[list[Run], list[bool]]:
    """The runs, each with the baselines of the tickets that it holds now.

    `dropped` are the baselines that no run succeeds. For each comes whether any ticket is lost.
    """
    held = [set(_keyed(run)) for run in runs]
    anywhere = set().union(*held)
    heirs = [(run.baseline, own) for run, own in zip(runs, held, strict=True) if run.baseline]
    strays: dict[_Key, tuple[Run, Row]] = {}
    for old, own in [*heirs, *((old, set()) for old in dropped)]:
        strays |= {
            k: (old, row) for k, row in _keyed(old).items() if k in anywhere and k not in own
        }
    left = [not _keyed(old).keys() <= anywhere for old in dropped]
    if not strays:
        return list(runs), left
    return [_with_strays(run, own, strays) for run, own in zip(runs, held, strict=True)], left


def _with_strays(run: Run, held: set[_Key], strays: dict[_Key, tuple[Run, Row]]) -> Run:
    before = _keyed(run.baseline) if run.baseline else {}
    come = [strays[key] for key in strays if key in held and key not in before]
    if not (baseline := run.baseline or (come[0][0] if come else None)):
        return run
    gone = {row.ticket.id for key, row in before.items() if key in strays and key not in held}
    rows = [row for row in (run.baseline.rows if run.baseline else ()) if row.ticket.id not in gone]
    for old, row in come:
        ticket = replace(row.ticket, id=f"{old.suite}/{row.ticket.id}")
        rows.append(Row.judged(ticket, row.answer, run.contract))
    return replace(run, baseline=replace(baseline, rows=rows))


def _keyed(run: Run) -> dict[_Key, Row]:
    return {
        (run.split, run.mode, digest([row.ticket.text, sorted(row.ticket.expected.items())])): row
        for row in run.rows
    }
