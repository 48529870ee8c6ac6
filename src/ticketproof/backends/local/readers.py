"""The logits at every fork of a field's candidates: packed, or plainly as a reference."""

from collections.abc import Sequence
from copy import deepcopy
from itertools import islice
from typing import Protocol, TypeAlias

from transformers import Cache, PreTrainedModel

from ticketproof.backends.local.generation import Generation
from ticketproof.backends.local.head import Head
from ticketproof.backends.local.packing import Context, Packer, Span
from ticketproof.backends.local.reference import step
from ticketproof.decoding.candidates import Path
from ticketproof.decoding.mask import Logits
from ticketproof.decoding.state import Tokens

Question: TypeAlias = tuple[Generation, dict[Path, Tokens]]  # forks ahead of what is written


class Reader(Protocol):
    def read(self, questions: Sequence[Question]) -> list[list[Logits]]: ...


class PackedReader:
    """One pass for all the forks of all the tickets: each token sees only its ancestors."""

    def __init__(self, packer: Packer, head: Head, prefix: Path) -> None:
        packer.begin(prefix)
        self._packer = packer
        self._head = head
        self._contexts: dict[Generation, Context] = {}

    def read(self, questions: Sequence[Question]) -> list[list[Logits]]:
        spans = []
        for generation, forks in questions:
            if generation not in self._contexts:
                self._contexts[generation] = self._packer.context(generation.prompt)
            context = self._contexts[generation]
            *unseen, root = (generation.prompt + generation.tokens)[len(context) :]
            paths = sorted({fork[:length] for fork in forks for length in range(len(fork) + 1)})
            index = {path: number for number, path in enumerate(paths)}
            tokens = [path[-1] if path else root for path in paths]
            parents = [index[path[:-1]] if path else -1 for path in paths]
            spans += [
                Span(context, unseen),
                Span(context, tokens, [index[f] for f in forks], parents),
            ]
        hidden = self._packer.run(spans)
        for generation, _ in questions:
            self._contexts[generation].rewind(len(generation.prompt) + len(generation.tokens))
        allowed = [tokens for _, forks in questions for tokens in forks.values()]
        logits = iter(self._head.logits(hidden, allowed))
        return [list(islice(logits, len(forks))) for _, forks in questions]


class PlainReader:
    """One ticket and one token at a time, on any architecture."""

    def __init__(self, model: PreTrainedModel) -> None:
        self._model = model

    def read(self, questions: Sequence[Question]) -> list[list[Logits]]:
        answers = []
        for generation, forks in questions:
            found = self._walk(list(forks), (), generation.prompt + generation.tokens, None)
            answers.append([found[path][tokens] for path, tokens in forks.items()])
        return answers

    def _walk(
        self, forks: list[Path], path: Path, unseen: list[int], cache: Cache | None
    ) -> dict[Path, Logits]:
        logits, cache = step(self._model, unseen, deepcopy(cache))
        found = {path: logits}
        depth = len(path)
        for token in {fork[depth] for fork in forks if fork[:depth] == path and fork != path}:
            found |= self._walk(forks, (*path, token), [token], cache)
        return found
