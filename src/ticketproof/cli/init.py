import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from ticketproof.errors import TicketproofError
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
    from ticketproof.exports.entries import Recipe
    from ticketproof.exports.formats import Export
    from ticketproof.exports.scaffold import create_suite
    from ticketproof.suite.vetting import read_contract

    contract = read_contract(schema) if schema else None
    if not (labels := label or list(contract.fields if contract else ())):
        raise TicketproofError("name the columns to predict with --label, or give --schema")
    recipe = Recipe(text, labels, id_column, contract, decimal, keep_unlabelled)
    for line in create_suite(folder, Export(source, encoding, sheet), recipe, test_share):
        print(printable(line))
    print(printable(f"Next: ticketproof run {shlex.quote(str(folder))} --mode fitted --mode tfidf"))
