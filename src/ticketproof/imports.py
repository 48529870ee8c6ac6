"""The user's own functions, named as `pkg.mod:fn`."""

import sys
from collections.abc import Callable
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

from ticketproof.errors import TicketproofError, describe


def import_function(name: str, *folders: Path, source: bytes | None = None) -> Callable[..., Any]:
    """The current folder is importable, as with `python -m`, and so are `folders`.

    With `source`, the module is made from that, and shares nothing with another of its name.
    """
    file = module_file(name)
    if file.is_absolute():
        folders, file = (file.parent,), Path(file.name)
    for folder in (str(folder.resolve()) for folder in (*folders, Path())):
        if folder not in sys.path:
            sys.path.insert(0, folder)
    dotted = ".".join(file.with_suffix("").parts)
    try:
        module = (
            import_module(dotted)
            if source is None
            else _module_of(source, dotted, folders[0] / file)
        )
        function: Callable[..., Any] = attrgetter(name.rpartition(":")[2])(module)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise TicketproofError(f"cannot import {name}: {describe(error)}") from None
    if not callable(function):
        raise TicketproofError(f"{name} is a {type(function).__name__}, not a function")
    return function


def module_file(name: str) -> Path:
    """Where `pkg.mod:fn` would be. People also type that path itself."""
    module = name.rpartition(":")[0]
    return Path(module if module.endswith(".py") else f"{module.replace('.', '/') or '_'}.py")


def _module_of(source: bytes, name: str, path: Path) -> ModuleType:
    module = ModuleType(f"{name}_{len(sys.modules)}")
    module.__file__, module.__package__ = str(path), name.rpartition(".")[0]
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), vars(module))
    return module
