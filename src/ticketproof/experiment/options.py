"""The options of a run. pytest, its ini file and `ticketproof run` are all built from these."""

from typing import NamedTuple

from ticketproof.settings import DEFAULT_MODEL, DEFAULT_MODES, MODES, Settings


class Option(NamedTuple):
    name: str
    kind: type  # `bool` is a flag, and `list` a repeatable string
    metavar: str | None
    help: str

    @property
    def key(self) -> str:
        return self.name.replace("-", "_")


OPTIONS = (
    Option("suite", list, "PATH", "A suite's folder, or a built-in suite's name. Repeatable."),
    Option("model", str, "NAME", f"A locked name, a hub id or a folder [{DEFAULT_MODEL}]."),
    Option("mode", list, "MODE", f"{', '.join(MODES)}. Repeatable [{', '.join(DEFAULT_MODES)}]."),
    Option("device", str, "D", "auto, cpu, mps, cuda or cuda:N [auto]."),
    Option("dtype", str, "T", "auto (float32 if the model fits), or one like bfloat16 [auto]."),
    Option("split", str, "S", "test or dev [test]."),
    Option("limit", int, "N", "Only the first N tickets of each suite."),
    Option("server", list, "URL", "An OpenAI-compatible server, or llama.cpp. Repeatable."),
    Option("concurrency", int, "N", f"Requests in flight on each server [{Settings.concurrency}]."),
    Option("retries", int, "N", f"Retries of a request that failed [{Settings.retries}]."),
    Option("timeout", float, "SECONDS", f"Deadline for a whole request [{Settings.timeout:g}]."),
    Option("reports", str, "DIR", "Where the reports go [reports]."),
    Option("snapshots", str, "DIR", "Where the baselines are [__snapshots__]."),
    Option("baseline-ref", str, "REF", "Compare and gate against the merge base with a git ref."),
    Option("require-baseline", bool, None, "Fail the tickets that have no baseline."),
    Option("from-snapshots", bool, None, "Take the answers from the baselines; load no model."),
    Option("no-cache", bool, None, "Ask the model again."),
)
