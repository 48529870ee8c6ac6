"""Model files: pinned in a lock file, downloaded once, and verified."""

from ticketproof.models.lock import LockedModel, locked_models
from ticketproof.models.store import ModelFiles, count_parameters, fingerprint, obtain

__all__ = [
    "LockedModel",
    "ModelFiles",
    "count_parameters",
    "fingerprint",
    "locked_models",
    "obtain",
]
