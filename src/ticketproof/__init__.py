"""Turn support tickets into JSON with a small local model, and measure it in pytest."""

from typing import TYPE_CHECKING

from ticketproof.errors import TicketproofError

if TYPE_CHECKING:
    from ticketproof.answer import Prediction
    from ticketproof.api import Classifier
    from ticketproof.modes.function import mode
    from ticketproof.settings import Settings
else:
    # On first use: the pytest plugin imports this package in every run of whoever installs it.
    def __getattr__(name):
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from importlib import import_module

        home = "modes.function" if name == "mode" else "api"
        return getattr(import_module(f"ticketproof.{home}"), name)


__all__ = ["Classifier", "Prediction", "Settings", "TicketproofError", "mode"]
