"""The options as pytest takes them, on the command line or as ini keys, and errors in their use."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import pytest

from ticketproof.errors import TicketproofError
from ticketproof.settings import OPTIONS
from ticketproof.text import printable

USAGE_ERROR = "ticketproof: "  # starts the message of each of ours
_INI_TYPES: dict[type, Literal["args", "string", "bool", "int", "float"]] = {
    list: "args",
    str: "string",
    bool: "bool",
    int: "int",
    float: "float",
}


def usage_error(cause: object) -> pytest.UsageError:
    """pytest lets it through every hook, xdist carries it home, and the session still finishes."""
    return pytest.UsageError(USAGE_ERROR + printable(str(cause), keep="\n"))


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except (TicketproofError, OSError) as error:
        raise usage_error(error) from None


def add_options(parser: pytest.Parser) -> None:
    group = parser.getgroup("ticketproof", "tickets answered by a model")
    for key, option in OPTIONS.items():
        how: dict[str, Any] = {"type": option.kind, "metavar": option.metavar}
        if option.kind is list:
            how |= {"type": str, "action": "append"}
        elif option.kind is bool:
            how = {"action": "store_true"}
        group.addoption(_flag(key), default=None, help=option.help, **how)
        parser.addini(f"ticket_{key}", option.help, _INI_TYPES[option.kind], default=None)


def setting(config: pytest.Config, key: str) -> tuple[Any, Path]:
    """An option's value or None, and the folder that a path in it is relative to."""
    if (value := config.getoption(f"ticket_{key}")) is not None:
        return value, config.invocation_params.dir
    try:
        value = config.getini(f"ticket_{key}")
    except (TypeError, ValueError, pytest.UsageError) as error:
        raise TicketproofError(f"ticket_{key} in {config.inipath}: {error}") from None
    return value, config.inipath.parent if config.inipath else config.rootpath


def given_options(config: pytest.Config) -> dict[str, Any]:
    """The options that the user set, by key, with folders as paths."""
    given = {}
    for key, option in OPTIONS.items():
        value, base = setting(config, key)
        if value in (None, "", []):
            continue
        if option.metavar == "DIR":
            value = base / Path(value).expanduser()
        elif key == "model" and base != Path.cwd() and (base / value).exists():
            value = str(base / value)
        given[key] = value
    return given


def record_command(config: pytest.Config) -> str:
    """What the user typed, be it `pytest` or `ticketproof run`, made to record snapshots."""
    typed = getattr(config, "ticket_command", ["pytest", *config.invocation_params.args])
    return shlex.join([*map(str, typed), "--snapshot-update"])


def mended_arguments(config: pytest.Config) -> list[str] | None:
    """The command line with `=` before outside paths, or None if it has none.

    pytest looks for its ini file before it knows a plugin's options. It takes the path in
    `--ticket-suite ../triage` for a folder of tests, and so misses the project's settings. No hook
    runs early enough to prevent that, so such a command is started once more.
    """
    here, arguments = config.invocation_params.dir, list(map(str, config.invocation_params.args))
    flags = {_flag(key) for key, option in OPTIONS.items() if option.kind is not bool}
    mended: list[str] = []
    for argument in arguments:
        if mended and mended[-1] in flags and _exists_outside(here / argument, here):
            mended[-1] += f"={argument}"
        else:
            mended.append(argument)
    return None if mended == arguments else mended


def _flag(key: str) -> str:
    return f"--ticket-{key.replace('_', '-')}"


def _exists_outside(path: Path, folder: Path) -> bool:
    return path.exists() and not path.resolve().is_relative_to(folder.resolve())
