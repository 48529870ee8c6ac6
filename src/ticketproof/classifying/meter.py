"""Progress on standard error: a bar in a terminal, a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from ticketproof.text import printable

_LOG_EVERY = 10.0  # seconds


def tell(line: str) -> None:
    print(printable(line), file=sys.stderr)


@contextmanager
def meter(done: int, total: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of rows done."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    console, logged = Console(stderr=True), time.monotonic()
    with Progress(*columns, console=console, disable=not console.is_terminal) as bar:
        task = bar.add_task("Classifying", total=total, completed=done)

        def show(rows: int) -> None:
            nonlocal logged
            bar.update(task, completed=rows)
            if bar.disable and time.monotonic() - logged >= _LOG_EVERY:
                tell(f"{rows:,} of {total:,} rows")
                logged = time.monotonic()

        yield show
