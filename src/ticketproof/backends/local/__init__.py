"""Answers from a transformers model in this process."""

from ticketproof.backends.local.backend import LocalBackend

__all__ = ["LocalBackend"]
