"""Answers from llama.cpp or any other OpenAI-compatible server."""

from ticketproof.backends.server.backend import ServerBackend

__all__ = ["ServerBackend"]
