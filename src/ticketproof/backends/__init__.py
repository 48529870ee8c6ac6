"""Prompts in, answers out."""

from ticketproof.backends.base import Backend, Identity, Request
from ticketproof.settings import Settings

__all__ = ["Backend", "Identity", "Request", "open_backend"]


def open_backend(settings: Settings) -> Backend:
    """The backend that `settings` name. Nothing is loaded or started until it is needed."""
    if settings.servers:
        from ticketproof.backends.server import ServerBackend

        return ServerBackend(settings)
    from ticketproof.backends.local import LocalBackend

    return LocalBackend(settings)
