"""The options as pytest takes them, on the command line or as ini keys, and errors in their use."""

import os
import re
import shlex
import tomllib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import iniconfig
import pytest

from ticketproof.errors import TicketproofError
from ticketproof.settings import OPTIONS
from ticketproof.text import masked_url, printable

USAGE_ERROR = "ticketproof: "  # starts the message of each of ours
_CONFIG_FILES = (
    "pytest.toml",
    ".pytest.toml",
    "pytest.ini",
    ".pytest.ini",
    "pyproject.toml",
    "tox.ini",
    "setup.cfg",
)
_INI_TYPES: dict[type | str, Literal["args", "linelist", "string", "bool", "int", "float"]] = {
    "model": "string",  # "args" would act on the spaces and backslashes of a folder,
    "request": "linelist",  # and on the quotes of JSON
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
        kind = _INI_TYPES.get(key) or _INI_TYPES[option.kind]
        parser.addini(f"ticket_{key}", option.help, kind, default=None)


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
        if key == "baseline_ref" and config.option.ticket_baseline_ref == "":
            raise TicketproofError("the baseline's ref is empty; name one such as origin/main")
        if value in (None, "", [], [""]):
            continue
        if option.metavar == "DIR":
            value = base / Path(value).expanduser()
        elif key == "prompt":
            value = [base / Path(file).expanduser() for file in value]
        elif key == "model":
            if isinstance(value, str):
                value = [value] if (base / value).exists() else value.split()
            value = [
                str(base / n) if base != Path.cwd() and (base / n).exists() else n for n in value
            ]
        given[key] = value
    return given


def is_typed(config: pytest.Config, key: str) -> bool:
    """On the command line or in the environment, and not in a file that a branch can edit."""
    words = [
        *map(str, config.invocation_params.args),
        *os.environ.get("PYTEST_ADDOPTS", "").split(),
    ]
    return any(word.partition("=")[0] == _flag(key) for word in words)


def configured(read: Callable[[str], bytes], key: str) -> list[str]:
    """An option's words in a folder's pytest configuration, whose files `read` gives by name."""
    for name in _CONFIG_FILES:
        with suppress(ValueError, KeyError, iniconfig.ParseError):
            text = read(name).decode("utf-8-sig")
            if name.endswith(".toml"):
                tables = tomllib.loads(text)
                table = tables.get("tool", tables)["pytest"]
                table = table.get("ini_options", table)
            else:
                ini = iniconfig.IniConfig(name, text).sections
                table = ini["tool:pytest" if name == "setup.cfg" else "pytest"]
            own, added = (table.get(option, "") for option in (f"ticket_{key}", "addopts"))
            own, added = (" ".join(v) if isinstance(v, list) else str(v) for v in (own, added))
            words = re.findall(rf"{_flag(key)}[=\s]+(\S+)", added) or own.split()
            return [word.strip("'\"") for word in words]
    return []


def record_command(config: pytest.Config) -> str:
    """What the user typed, be it `pytest` or `ticketproof run`, made to record snapshots."""
    typed = getattr(config, "ticket_command", ["pytest", *config.invocation_params.args])
    return shlex.join([*(masked_url(str(word)) for word in typed), "--snapshot-update"])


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
