"""The software that answers: recorded in reports, and part of every cache key."""

import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

from ticketproof.files import PACKAGE, digest

_LIBRARIES = ["ticketproof", "torch", "transformers", "tokenizers", "jinja2", "llguidance"]
_LIBRARIES += ["jsonschema-rs", "numpy", "scipy", "scikit-learn"]
_AFTER_THE_ANSWER = {"baselines", "cli", "plugin", "reporting"}


@cache
def library_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            versions[library] = version(library)
    return versions


@cache
def code_digest() -> str:
    """A hash of our source but for what cannot change an answer, so that no edit is missed."""
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    return digest(
        [
            (name, hashlib.sha256(path.read_text("utf-8").encode()).hexdigest())
            for name, path in sorted(files.items())
            if name.partition("/")[0] not in _AFTER_THE_ANSWER
        ]
    )
