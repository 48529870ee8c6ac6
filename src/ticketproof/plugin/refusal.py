"""Ending a session with one message and exit status 2."""

from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from ticketproof.errors import TicketproofError

REFUSAL = "ticketproof_refusal"  # the key of its message in a worker's output


class Refusal(pytest.UsageError):  # type: ignore[misc]
    """pytest lets a usage error through every hook, and still finishes the session."""


@contextmanager
def refusing(config: pytest.Config) -> Iterator[None]:
    try:
        yield
    except (TicketproofError, OSError) as error:
        message = str(error).encode(errors="backslashreplace").decode()
        getattr(config, "workeroutput", {})[REFUSAL] = message
        raise Refusal(message) from None
