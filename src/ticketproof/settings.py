"""What a user chooses for a run, the same through pytest, the command and the API."""

from dataclasses import dataclass

DEFAULT_MODEL = "granite-4.0-350m"
DEFAULT_MODES = ("free", "constrained")
MODES = (*DEFAULT_MODES, "scored", "fitted", "majority", "tfidf")
SPLITS = ("test", "dev")
# Not `ambr`: syrupy deletes snapshot files that no test module owns, and spares only by extension.
BASELINE_EXTENSION = "ticket-ambr"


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
