"""Recorded answers: what a run is compared with, and what a reviewer reads in a diff."""

from ticketproof.baselines.amber import from_sections, read_baseline, to_sections, write_baseline
from ticketproof.baselines.baseline import Baseline, Entry, Setup
from ticketproof.baselines.git import merge_base, read_baseline_at
from ticketproof.baselines.names import baseline_path, recorded_paths

__all__ = [
    "Baseline",
    "Entry",
    "Setup",
    "baseline_path",
    "from_sections",
    "merge_base",
    "read_baseline",
    "read_baseline_at",
    "recorded_paths",
    "to_sections",
    "write_baseline",
]
