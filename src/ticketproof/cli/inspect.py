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
    from ticketproof.suite import load_suite

    loaded = load_suite(suite)
    if text is None:
        text = loaded.read("dev" if loaded.has("dev") else "test")[0].text

    from ticketproof.backends.local import LocalBackend
    from ticketproof.backends.local.loading import load_tokenizer
    from ticketproof.inspection import describe
    from ticketproof.settings import Settings

    chat, vocabulary = load_tokenizer(LocalBackend(Settings(model=model)).files.folder)
    for line in describe(loaded, text, chat, vocabulary, most):
        print(line)
