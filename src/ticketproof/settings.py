"""What a user chooses for a run, the same through pytest, the command and the API."""

from dataclasses import dataclass
from typing import NamedTuple

from ticketproof.modes import DEFAULT_MODES, MODES

DEFAULT_MODEL = "granite-4.0-350m"
SPLITS = ("test", "dev")
# Not `ambr`: syrupy deletes snapshot files that no test module owns, and spares only by extension.
SNAPSHOT_EXTENSION = "ticket-ambr"


@dataclass(frozen=True)
class Settings:
    model: str | None = None  # None: the default model or, on a server, the one that it serves
    device: str = "auto"
    dtype: str = "auto"
    servers: tuple[str, ...] = ()  # URLs, or "llama.cpp" to start one
    concurrency: int = 1  # requests in flight on each server
    retries: int = 0
    timeout: float = 30.0  # seconds for a whole request
    cache: bool = True


class Option(NamedTuple):
    kind: type  # `bool` is a flag, and `list` a repeatable string
    metavar: str | None
    help: str


# `baseline_ref` is `--ticket-baseline-ref` to pytest, and `--baseline-ref` to `ticketproof run`.
OPTIONS = {
    "suite": Option(list, "PATH", "A suite's folder, or a built-in suite's name. Repeatable."),
    "model": Option(str, "NAME", f"A locked name, a hub id or a folder [{DEFAULT_MODEL}]."),
    "mode": Option(list, "MODE", f"{', '.join(MODES)}. Repeatable [{', '.join(DEFAULT_MODES)}]."),
    "device": Option(str, "D", "auto, cpu, mps, cuda or cuda:N [auto]."),
    "dtype": Option(str, "T", "auto (float32 if the model fits), or one like bfloat16 [auto]."),
    "split": Option(str, "S", "test or dev [test]."),
    "limit": Option(int, "N", "Only the first N tickets of each suite."),
    "server": Option(list, "URL", "An OpenAI-compatible server, or llama.cpp. Repeatable."),
    "concurrency": Option(int, "N", f"Requests in flight on each server [{Settings.concurrency}]."),
    "retries": Option(int, "N", f"Retries of a request that failed [{Settings.retries}]."),
    "timeout": Option(float, "SECONDS", f"Deadline for a whole request [{Settings.timeout:g}]."),
    "reports": Option(str, "DIR", "Where the reports go [reports]."),
    "snapshots": Option(str, "DIR", "Where the snapshots are [__snapshots__]."),
    "baseline_ref": Option(str, "REF", "Compare and gate against the merge base with a git ref."),
    "require_baseline": Option(bool, None, "Fail the tickets that have no snapshot."),
    "from_snapshots": Option(bool, None, "Take the answers from the snapshots; load no model."),
    "no_cache": Option(bool, None, "Ask the model again."),
}
