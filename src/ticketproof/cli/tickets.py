"""The commands on your own tickets: make a suite from an export, and label new ones."""

import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from ticketproof.cli import options
from ticketproof.cli.options import shared
from ticketproof.errors import TicketproofError
from ticketproof.settings import Settings
from ticketproof.text import printable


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
    encoding: Annotated[str | None, Option(help="Unless it is Unicode or Windows-1252.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
) -> None:
    """Make a suite from an export of labelled tickets."""
    from ticketproof.data.draft import Recipe
    from ticketproof.data.init import create_suite
    from ticketproof.data.readers import Export
    from ticketproof.suite.contract import read_contract

    contract = read_contract(schema) if schema else None
    if not (labels := label or list(contract.fields if contract else ())):
        raise TicketproofError("name the columns to predict with --label, or give --schema")
    recipe = Recipe(text, labels, id_column, contract, decimal, keep_unlabelled)
    for line in create_suite(folder, Export(source, encoding, sheet), recipe, test_share):
        print(printable(line))
    print(printable(f"Next: ticketproof run {shlex.quote(str(folder))} --mode fitted --mode tfidf"))


def classify(
    suite: Annotated[str, Argument(metavar="SUITE", help="A folder, or a built-in suite's name.")],
    source: Annotated[
        Path, Argument(metavar="FILE", help="CSV, TSV, XLSX, JSON or JSON Lines; - for a pipe.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A .csv or .jsonl file.")],
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="Repeatable [the columns given to init].")
    ] = None,
    mode: Annotated[
        str | None,
        Option(metavar="M", help="A mode, or pkg.mod:fn [fitted, or constrained with no dev]."),
    ] = None,
    model: Annotated[list[str] | None, shared("model")] = None,
    prompt: Annotated[list[str] | None, shared("prompt")] = None,
    examples: Annotated[list[str] | None, shared("examples")] = None,
    device: options.Device = Settings.device,
    dtype: options.Dtype = Settings.dtype,
    server: options.Servers = None,
    concurrency: Annotated[int, shared("concurrency", min=1)] = Settings.concurrency,
    retries: Annotated[int, shared("retries", min=0)] = Settings.retries,
    timeout: Annotated[float, shared("timeout", min=0.001)] = Settings.timeout,
    encoding: Annotated[str | None, Option(help="As for init.")] = None,
    sheet: Annotated[str | None, Option(help="As for init.")] = None,
) -> None:
    """Label new tickets. After an interruption, the same command resumes."""
    from ticketproof.data.classify import Job, classify_file
    from ticketproof.data.readers import Export
    from ticketproof.suite import load_suite

    settings = Settings(
        *(_one("model", model), device, dtype, tuple(server or ()), concurrency, retries, timeout),
        prompt=_one("prompt", prompt),
        examples=_one("examples", examples),
    )
    export = Export(source, encoding, sheet)
    if classify_file(Job(load_suite(suite), export, output, text or (), mode, settings)).failed:
        raise typer.Exit(1)


def _one(option: str, values: list[str] | None) -> str | None:
    if values and len(set(values)) > 1:
        raise TicketproofError(f"classify takes one --{option}; `ticketproof run` compares several")
    return values[0] if values else None
