"""The commands on your own tickets: make a suite, keep it up, and label new tickets with it."""

import json
import logging
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ticketproof.cli import options
from ticketproof.cli.options import shared
from ticketproof.errors import TicketproofError
from ticketproof.settings import Settings
from ticketproof.text import printable

_Suite = Annotated[str, Argument(metavar="SUITE", help="A folder, or a built-in suite's name.")]
_DateOrder = Annotated[
    Literal["dmy", "mdy"] | None, Option(help="Day or month first, where 03/04/2026 is ambiguous.")
]


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The new suite's folder.")],
    source: Annotated[
        Path,
        Option(
            "--from",
            metavar="FILE",
            help="CSV, TSV, XLSX, JSON or JSON Lines; - for a pipe.",
        ),
    ],
    text: Annotated[list[str], Option(metavar="COL", help="A column of text; repeatable.")],
    label: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to predict; repeatable.")
    ] = None,
    tags: Annotated[
        list[str] | None, Option(metavar="COL", help="A set of tags to predict; repeatable.")
    ] = None,
    keep: Annotated[
        list[str] | None, Option(metavar="COL", help="A column to slice results by; repeatable.")
    ] = None,
    split_by: Annotated[
        str | None, Option(metavar="COL", help="A date column: test is the newest tickets.")
    ] = None,
    test_from: Annotated[
        Path | None, Option(metavar="FILE", help="A second export, which becomes test.")
    ] = None,
    id_column: Annotated[
        str | None, Option("--id", metavar="COL", help="The ids; by default rows are numbered.")
    ] = None,
    schema: Annotated[
        Path | None, Option(metavar="FILE", help="Use this contract instead of inferring one.")
    ] = None,
    test_share: Annotated[
        float | None,
        Option(min=0.01, max=0.9, help="The share to test on [0.25, up to 2,000 tickets]."),
    ] = None,
    keep_unlabelled: Annotated[
        bool, Option("--keep-unlabelled", help="Read a row with no label at all as nulls.")
    ] = False,
    decimal: Annotated[
        Literal[".", ","] | None, Option(help="The decimal mark, where 1,234 is ambiguous.")
    ] = None,
    date_order: _DateOrder = None,
    encoding: Annotated[str | None, Option(help="Such as cp1250, if the guess is wrong.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
) -> None:
    """Make a suite from an export of labelled tickets.

    In JSON, a column may be a JMESPath such as 'labels[].name'. NAME=COL names the field.
    """
    from ticketproof.data.entries import Recipe
    from ticketproof.data.init import create_suite
    from ticketproof.data.labels import Spelling
    from ticketproof.data.readers import Export
    from ticketproof.suite.contract import read_contract

    contract = read_contract(schema) if schema else None
    labels = [*(label or ()), *(tags or ())] or list(contract.fields if contract else ())
    if not labels:
        raise TicketproofError(
            "name the columns to predict with --label or --tags, or give --schema"
        )
    if test_from and (split_by or test_share):
        raise TicketproofError("--test-from is the whole of test; drop --split-by and --test-share")
    spelling, extras = Spelling(decimal, date_order), (tags or (), keep or (), split_by)
    recipe = Recipe(text, labels, id_column, contract, spelling, keep_unlabelled, *extras)
    exports = [Export(path, encoding, sheet) for path in (source, test_from) if path]
    for line in create_suite(folder, exports, recipe, test_share):
        print(printable(line))
    print(printable(f"Next: ticketproof run {shlex.quote(str(folder))} --mode fitted --mode tfidf"))


def classify(
    suite: Annotated[str, Argument(metavar="SUITE", help="A suite, or a folder from export.")],
    source: Annotated[
        Path, Argument(metavar="FILE", help="CSV, TSV, XLSX, JSON or JSON Lines; - for a pipe.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A .csv or .jsonl file.")],
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="Repeatable [the columns given to init].")
    ] = None,
    mode: Annotated[
        str | None,
        Option(metavar="M", help="A mode, or pkg.mod:fn [fitted, where it can]."),
    ] = None,
    model: Annotated[list[str] | None, shared("model")] = None,
    prompt: Annotated[list[str] | None, shared("prompt")] = None,
    examples: Annotated[list[str] | None, shared("examples")] = None,
    device: options.Device = Settings.device,
    dtype: options.Dtype = Settings.dtype,
    server: options.Servers = None,
    request: options.Request = None,
    concurrency: Annotated[int, shared("concurrency", min=1)] = Settings.concurrency,
    retries: Annotated[int, shared("retries", min=0)] = Settings.retries,
    timeout: Annotated[float, shared("timeout", min=0.001)] = Settings.timeout,
    encoding: Annotated[str | None, Option(help="As for init.")] = None,
    sheet: Annotated[str | None, Option(help="As for init.")] = None,
) -> None:
    """Label new tickets. After an interruption, the same command resumes."""
    from ticketproof.api import open_suite
    from ticketproof.data.classify import Job, classify_file
    from ticketproof.data.readers import Export

    _show_progress()
    settings = Settings(
        *(_one("model", model), device, dtype, tuple(server or ()), concurrency, retries, timeout),
        prompt=_one("prompt", prompt),
        examples=_one("examples", examples),
        request=tuple(request or ()),
    )
    export = Export(source, encoding, sheet)
    if classify_file(Job(open_suite(suite), export, output, text or (), mode, settings)).failed:
        raise typer.Exit(1)


def add(
    suite: _Suite,
    source: Annotated[Path, Argument(metavar="FILE", help="Labelled rows, as for init.")],
    to: Annotated[Literal["dev", "test", "calibration"], Option(help="The split.")] = "dev",
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="Repeatable [the columns given to init].")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="COL", help="Repeatable [the contract's fields].")
    ] = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="As for init.")] = None,
    id_column: Annotated[str | None, Option("--id", metavar="COL", help="The ids.")] = None,
    keep_unlabelled: Annotated[bool, Option("--keep-unlabelled", help="As for init.")] = False,
    decimal: Annotated[Literal[".", ","] | None, Option(help="As for init.")] = None,
    date_order: _DateOrder = None,
    encoding: Annotated[str | None, Option(help="As for init.")] = None,
    sheet: Annotated[str | None, Option(help="As for init.")] = None,
) -> None:
    """Add labelled rows to a suite, such as a reviewed output of classify."""
    from ticketproof.data.add import add_rows
    from ticketproof.data.entries import Recipe
    from ticketproof.data.labels import Spelling
    from ticketproof.data.readers import Export
    from ticketproof.suite import load_suite

    spelling = Spelling(decimal, date_order)
    recipe = Recipe(
        text or (), label or (), id_column, None, spelling, keep_unlabelled, (), keep or ()
    )
    for line in add_rows(load_suite(suite), Export(source, encoding, sheet), to, recipe):
        print(printable(line))


def audit(
    suite: _Suite,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    device: options.Device = Settings.device,
    dtype: options.Dtype = Settings.dtype,
) -> None:
    """List dev labels that are probably wrong, and copies across splits."""
    from ticketproof.data import audit
    from ticketproof.suite import load_suite

    _show_progress()
    found = audit.audit(load_suite(suite), Settings(device=device, dtype=dtype))
    print(
        json.dumps(asdict(found), indent=2) if as_json else "\n".join(map(printable, found.lines()))
    )


def export(
    suite: _Suite,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="A new folder.")],
    mode: Annotated[str, Option(metavar="M", help="fitted, tfidf or majority.")] = "fitted",
    device: options.Device = Settings.device,
    dtype: options.Dtype = Settings.dtype,
) -> None:
    """Write the fitted classifier to a folder, without the tickets, for classify and Python."""
    from ticketproof.backends import open_backend
    from ticketproof.modes import exported, open_mode, resolve
    from ticketproof.suite import load_suite

    _show_progress()
    loaded, settings, (name, function) = (
        load_suite(suite),
        Settings(None, device, dtype),
        resolve(mode),
    )
    opened = open_mode(name, loaded, open_backend(settings), settings, function=function)
    for line in [*exported.export(loaded, opened, output), f"Wrote {output}"]:
        print(printable(line))


def _show_progress() -> None:
    log = logging.getLogger("ticketproof")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)


def _one(option: str, values: list[str] | None) -> str | None:
    if values and len(set(values)) > 1:
        raise TicketproofError(f"classify takes one --{option}; `ticketproof run` compares several")
    return values[0] if values else None
