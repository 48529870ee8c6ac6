from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ticketproof.settings import MODES, Settings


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
        Option(metavar="M", help=f"{', '.join(MODES)} [fitted, or constrained without dev.jsonl]."),
    ] = None,
    model: Annotated[str | None, Option(metavar="NAME", help="As for run.")] = None,
    device: Annotated[str, Option(metavar="D", help="As for run.")] = Settings.device,
    dtype: Annotated[str, Option(metavar="T", help="As for run.")] = Settings.dtype,
    server: Annotated[list[str] | None, Option(metavar="URL", help="As for run.")] = None,
    concurrency: Annotated[int, Option(min=1, help="As for run.")] = Settings.concurrency,
    retries: Annotated[int, Option(min=0, help="As for run.")] = Settings.retries,
    timeout: Annotated[float, Option(min=0.001, help="As for run.")] = Settings.timeout,
    encoding: Annotated[str | None, Option(help="As for init.")] = None,
    sheet: Annotated[str | None, Option(help="As for init.")] = None,
) -> None:
    """Label new tickets. After an interruption, the same command resumes."""
    from ticketproof.classifying.job import Job, classify_file
    from ticketproof.exports.formats import Export
    from ticketproof.suite import load_suite

    settings = Settings(model, device, dtype, tuple(server or ()), concurrency, retries, timeout)
    export = Export(source, encoding, sheet)
    done = classify_file(Job(load_suite(suite), export, output, text or (), mode, settings))
    if done.errors == done.rows > 0:
        raise typer.Exit(1)
