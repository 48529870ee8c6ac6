"""The options that several commands share with the pytest plugin."""

from typing import Annotated, Any

from typer import Option

from ticketproof.settings import OPTIONS


def shared(key: str, **limits: Any) -> Any:
    option, flag = OPTIONS[key], f"--{key.replace('_', '-')}"
    return Option(flag, metavar=option.metavar, help=option.help, show_default=False, **limits)


Model = Annotated[str | None, shared("model")]
Device = Annotated[str, shared("device")]
Dtype = Annotated[str, shared("dtype")]
Servers = Annotated[list[str] | None, shared("server")]
Request = Annotated[list[str] | None, shared("request")]
