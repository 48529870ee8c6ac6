from typing import Annotated

import typer

from ticketproof.settings import DEFAULT_MODEL


def inspect(
    suite: Annotated[str, typer.Argument(help="A suite folder, or a built-in suite's name.")],
    model: Annotated[str, typer.Option(help="Whose tokenizer and chat template.")] = DEFAULT_MODEL,
    text: Annotated[str | None, typer.Option(help="A ticket [the suite's first].")] = None,
    most: Annotated[int, typer.Option(min=1, help="How many answers to list.")] = 48,
) -> None:
    """Show the prompt as sent, the answers, their tokens and the trie."""
    from ticketproof.inspection import describe
    from ticketproof.suite import load_suite

    for line in describe(load_suite(suite), model, text, most):
        print(line)
