"""What a user chooses for a run, the same through pytest, the command and the API."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ticketproof import strict
from ticketproof.errors import TicketproofError
from ticketproof.modes import DEFAULT_MODES, MODES

DEFAULT_MODEL = "granite-4.0-350m"
MAX_CONCURRENCY = 256
MAX_TIMEOUT = 86_400
SPLITS = ("test", "dev")
# Not `ambr`: syrupy deletes snapshot files that no test module owns, and spares only by extension.
SNAPSHOT_EXTENSION = "ticket-ambr"


@dataclass(frozen=True)
class Settings:
    model: str | None = None  # None: the default model or, on a server, the one that it serves
    device: str = "auto"
    dtype: str = "auto"
    servers: tuple[str, ...] = ()  # URLs, or "llama.cpp" to start one
    concurrency: int = 1  # requests in flight on each server, or calls of a function
    retries: int = 0
    timeout: float = 30.0  # seconds for a whole request
    cache: bool = True
    prompt: str | Path | None = None  # a file, in place of the suite's prompt.txt
    examples: str | int | None = None  # dev tickets shown to the model: N, or "nearest:N"
    request: tuple[str, ...] = ()  # for a server: "KEY=JSON" sets a field, and "KEY=null" drops it

    def request_fields(self) -> dict[str, Any]:
        """By dotted key. A value that is not JSON is a word, as in `reasoning_effort=low`."""
        fields = {}
        for option in self.request:
            key, _, text = (part.strip() for part in option.partition("="))
            if not (text and all(key.split("."))):
                raise TicketproofError(f"a request field is KEY=JSON or KEY=null, not {option!r}")
            if key.partition(".")[0] in ("messages", "stream"):
                raise TicketproofError(f"the request's field {key} cannot be changed")
            try:
                fields[key] = strict.decode(text)
            except ValueError as error:
                if text[0] in "{[\"'" or text in ("True", "False", "None"):
                    raise TicketproofError(f"the request's {key} is not JSON: {error}") from None
                fields[key] = text
        if fields and not self.servers:
            raise TicketproofError("request fields are for a server, and none is named")
        return fields

    def check_limits(self) -> None:
        if not 1 <= self.concurrency <= MAX_CONCURRENCY:
            raise TicketproofError(f"the concurrency must be from 1 to {MAX_CONCURRENCY}")
        if not 0 < self.timeout <= MAX_TIMEOUT:
            raise TicketproofError(
                f"the time-out must be above 0 and at most {MAX_TIMEOUT} seconds"
            )
        if self.retries < 0:
            raise TicketproofError("the number of retries cannot be negative")


class Option(NamedTuple):
    kind: type  # `bool` is a flag, and `list` a repeatable string
    metavar: str | None
    help: str


# `baseline_ref` is `--ticket-baseline-ref` to pytest, and `--baseline-ref` to `ticketproof run`.
OPTIONS = {
    "suite": Option(list, "PATH", "A suite's folder, or a built-in suite's name. Repeatable."),
    "model": Option(list, "NAME", f"A locked name, a hub id or a folder [{DEFAULT_MODEL}]."),
    "mode": Option(
        list,
        "MODE",
        f"{', '.join(MODES)} or your pkg.mod:fn. Repeatable [{', '.join(DEFAULT_MODES)}].",
    ),
    "prompt": Option(list, "FILE", "A prompt in place of the suite's prompt.txt."),
    "examples": Option(list, "N", "Show the model dev's first N tickets, or nearest:N [0]."),
    "device": Option(str, "D", "auto, cpu, mps, cuda or cuda:N [auto]."),
    "dtype": Option(str, "T", "auto (float32 if the model fits), or one like bfloat16 [auto]."),
    "split": Option(str, "S", "test or dev [test]."),
    "limit": Option(int, "N", "Only the first N tickets of each suite."),
    "server": Option(list, "URL", "An OpenAI-compatible server, or llama.cpp. Repeatable."),
    "request": Option(list, "KEY=JSON", "Set a field of a server's request; null drops it."),
    "concurrency": Option(
        int, "N", f"Requests on each server, or calls, at once [{Settings.concurrency}]."
    ),
    "retries": Option(int, "N", f"Retries of a request that failed [{Settings.retries}]."),
    "timeout": Option(
        float, "SECONDS", f"Deadline for a request or a call [{Settings.timeout:g}]."
    ),
    "reports": Option(str, "DIR", "Where the reports go [reports]."),
    "snapshots": Option(str, "DIR", "Where the snapshots are [__snapshots__]."),
    "baseline_ref": Option(str, "REF", "Compare and gate against the merge base with a git ref."),
    "require_baseline": Option(bool, None, "Fail the tickets that have no snapshot."),
    "from_snapshots": Option(bool, None, "Take the answers from the snapshots; load no model."),
    "no_cache": Option(bool, None, "Ask the model again."),
    "no_drafts": Option(bool, None, "Let no snapshot speed an answer up, to time a first run."),
}
