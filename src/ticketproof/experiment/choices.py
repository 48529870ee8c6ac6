"""The options of a run, checked and with their defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.settings import MODES, SPLITS, Settings


@dataclass(frozen=True)
class Choices:
    settings: Settings
    root: Path  # processes name folders to each other relative to this
    reports: Path
    snapshots: Path | None = None  # None: beside each test file
    split: str = "test"
    limit: int | None = None
    baseline_ref: str | None = None
    require_baseline: bool = False
    from_snapshots: bool = False
    update: bool = False
    record_command: str = "--snapshot-update"  # what a message tells the user to run


def read_choices(given: Mapping[str, Any], root: Path, update: bool, command: str) -> Choices:
    """`given` holds the options that the user set, by key, with folders as paths."""
    if given.get("limit", 1) < 1:
        raise TicketproofError(f"the limit must be at least 1, not {given['limit']}")
    for key in ("reports", "snapshots"):
        if key in given and any(p.is_file() for p in (given[key], *given[key].parents)):
            raise TicketproofError(f"{given[key]}: is not a folder, so the {key} cannot go there")
    if (split := given.get("split", "test").lower()) not in SPLITS:
        raise TicketproofError(f"unknown split {split!r}; the splits are {', '.join(SPLITS)}")
    if update and given.get("from_snapshots"):
        raise TicketproofError("answers taken from the snapshots cannot update them")
    settings = Settings(
        **_some(given, "model", "device", "dtype", "concurrency", "retries", "timeout"),
        servers=tuple(dict.fromkeys(given.get("server", ()))),
        cache=not (update or given.get("no_cache")),
    )
    return Choices(
        settings,
        root,
        given.get("reports", root / "reports"),
        **_some(given, "snapshots", "limit", "baseline_ref", "require_baseline", "from_snapshots"),
        split=split,
        update=update,
        record_command=command,
    )


def read_modes(names: Sequence[str] | str) -> list[str]:
    listed = names if isinstance(names, str) else " ".join(names)
    modes = list(dict.fromkeys(listed.lower().replace(",", " ").split()))
    if unknown := [mode for mode in modes or [listed] if mode not in MODES]:
        raise TicketproofError(f"unknown mode {unknown[0]!r}; the modes are {', '.join(MODES)}")
    return modes


def _some(given: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: given[key] for key in keys if key in given}
