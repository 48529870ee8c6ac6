"""What a model is sent and what it may answer, laid out for a person."""

from collections.abc import Iterator
from itertools import islice

from ticketproof.backends import Request
from ticketproof.backends.local import LocalBackend
from ticketproof.decoding import TRIE_LIMIT, State, Vocabulary, constrain
from ticketproof.settings import Settings
from ticketproof.suite import Suite
from ticketproof.text import printable

_MAX_BRANCHES = 12  # of a grammar, whose tree has no end
_GRAMMAR_DEPTH = 2


def describe(suite: Suite, model: str, text: str | None, most: int) -> Iterator[str]:
    """Lines on the prompt for `text`, the answers and their tree, each list cut at `most`."""
    if text is None:
        text = suite.read("dev" if suite.has("dev") else "test")[0].text
    folder = LocalBackend(Settings(model=model)).files.folder

    from ticketproof.backends.local.loading import load_tokenizer

    chat, vocabulary = load_tokenizer(folder)
    request = Request(suite.prompt, text, suite.contract, suite.token_limit)
    start = constrain(suite.contract, vocabulary)
    total, shared = len(chat.encode(request)), len(chat.shared_prefix(request.common))
    yield f"Prompt as sent: {total} tokens, of which {shared} are shared by all tickets\n"
    yield printable(chat.render(request), keep="\n")
    if answers := suite.contract.answers(TRIE_LIMIT):
        yield f"Answers: {len(answers)}, within a limit of {suite.token_limit} tokens\n"
        yield from _cut((_answer(answer, vocabulary) for answer in answers), most)
        yield "\nTrie: the model chooses where it branches, and `|` parts tokens\n"
    else:
        yield f"Answers: over {TRIE_LIMIT:,}, within a limit of {suite.token_limit} tokens"
        yield "\nGrammar: the first choices, where `|` parts tokens\n"
    yield from _cut(_tree(start, vocabulary, [], "", None if answers else _GRAMMAR_DEPTH), 2 * most)


def _answer(answer: str, vocabulary: Vocabulary) -> str:
    return f"{printable(answer)}\n    {' '.join(map(str, vocabulary.encode(answer)))}"


def _tree(
    state: State, vocabulary: Vocabulary, tokens: list[int], indent: str, depth: int | None
) -> Iterator[str]:
    """A line for the run of forced tokens from here, then a subtree for each choice."""
    while (token := state.forced()) is not None and token not in vocabulary.eos:
        state, tokens = state.advance(token), [*tokens, token]
    pieces = (vocabulary.spell([t]).decode(errors="backslashreplace") for t in tokens)
    ending = " EOS" if token is not None else " …" if depth == 0 else ""
    yield printable("|".join(pieces)) + ending
    if ending:
        return
    choices = list(filter(state.permits, state.allowed().tolist()))
    if depth and len(choices) > _MAX_BRANCHES:
        yield f"{indent}└─ one of {len(choices):,} tokens"
        return
    for choice in choices:
        twig, below = ("└─ ", "   ") if choice == choices[-1] else ("├─ ", "│  ")
        lines = _tree(
            state.advance(choice), vocabulary, [choice], indent + below, depth and depth - 1
        )
        yield indent + twig + next(lines)
        yield from lines


def _cut(lines: Iterator[str], most: int) -> Iterator[str]:
    yield from islice(lines, most)
    if next(lines, None) is not None:
        yield "… (--most shows more)"
