"""One line of a diagnosis."""

from dataclasses import dataclass
from typing import Literal

from ticketproof.text import printable


@dataclass(frozen=True)
class Finding:
    state: Literal["ok", "note", "problem"]  # a note stops no run
    topic: str
    detail: str
    fix: str | None = None

    def __str__(self) -> str:
        line = f"{self.state:9}{self.topic:14}{printable(self.detail)}"
        return f"{line}\n{'':23}fix: {printable(self.fix)}" if self.fix else line


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6)):
        if count >= scale:
            return f"{count / scale:,.1f} {unit}"
    return f"{count / 1e3:.1f} kB"
