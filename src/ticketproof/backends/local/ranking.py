"""Choosing each field by comparing its whole values, rather than token by token."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from transformers import Cache, PreTrainedModel

from ticketproof import strict
from ticketproof.answer import Confidence
from ticketproof.backends import Request
from ticketproof.backends.local.generation import Generation, step
from ticketproof.backends.local.head import Head
from ticketproof.backends.local.packing import Context, Packer, Span
from ticketproof.decoding import DecodingError
from ticketproof.decoding.candidates import Candidates, Path, candidates, fields_done, normalised
from ticketproof.decoding.mask import Logits, Tokens, choose
from ticketproof.suite import Contract
from ticketproof.suite.schema import walk

if TYPE_CHECKING:
    from ticketproof.backends.local.engine import Engine

Question: TypeAlias = tuple[Generation, dict[Path, Tokens]]  # forks ahead of what is written

MAX_VALUES = 1000  # a field with more is decoded greedily
PRIOR_WEIGHT = 0.7  # of a value's likelihood on an empty ticket; chosen on dev splits
_REMEMBERED_PRIORS = 4096

LogLikelihoods = NDArray[np.float64]


class Reader(Protocol):
    def read(self, questions: Sequence[Question]) -> list[list[Logits]]: ...


class PackedReader:
    """One pass for all the forks of all the tickets: each token sees only its ancestors."""

    def __init__(self, packer: Packer, head: Head) -> None:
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


class Ranker:
    """For requests that differ from `sample` in their text alone."""

    def __init__(self, engine: "Engine", sample: Request) -> None:
        assert sample.contract
        self._engine = engine
        self._blank = engine.start(replace(sample, text=""))
        contract = sample.contract
        listed = [_can_list(contract, name) for name in contract.fields]
        skippable = sum(not field.required for field in contract.fields.values())
        self._listed = {n for n in range(len(listed)) if all(listed[n : n + 1 + skippable])}
        self._candidates = lru_cache(256)(candidates)
        self._priors: dict[tuple[type, Path], LogLikelihoods] = {}

    def decode(self, generations: Sequence[Generation]) -> None:
        engine = self._engine
        packer = engine.packer if engine.packs(generations[0]) else None
        reader = PackedReader(packer, engine.head) if packer else PlainReader(engine.model)
        chances: dict[Generation, dict[int, float]] = defaultdict(dict)
        active = generations
        while active := [generation for generation in active if generation.push_forced()]:
            for generation, logits in zip(active, self._read(reader, active), strict=True):
                field, own = self._field(generation), chances[generation]
                try:
                    options, scores = self._scores(reader, generation, logits)
                except DecodingError as error:
                    generation.fail(str(error))
                    continue
                own[field] = own.get(field, 1) * math.exp(scores.max())
                _take(generation, options[scores.argmax()])
        for generation in generations:
            if generation.finish_reason == "eos":
                with suppress(ValueError):  # such as 1e999 in an untyped field: scoring says so
                    generation.confidence = _confidence(generation, chances[generation])

    def shortfall(self, generation: Generation, tokens: Path) -> float:
        """The most that a value of the answer `tokens` lies below the best, on the plain path."""
        reader, worst = PlainReader(self._engine.model), 0.0
        while generation.push_forced():
            [logits] = self._read(reader, [generation])
            rest = (*tokens[len(generation.tokens) :], min(generation.vocabulary.eos))
            options, scores = self._scores(reader, generation, logits, also=rest[0])
            taken = [n for n, option in enumerate(options) if option == rest[: len(option)]]
            if not taken:
                return math.inf
            worst = max(worst, scores.max() - scores[taken[0]])
            _take(generation, options[taken[0]])
        return worst if tuple(generation.tokens) == tokens else math.inf

    def _field(self, generation: Generation) -> int:
        return fields_done(generation.vocabulary.decode(generation.tokens))

    def _tree(self, generation: Generation) -> Candidates:
        """An open field has one fork at a time, and no list of values."""
        if self._field(generation) not in self._listed:
            return Candidates({(): generation.state.allowed()}, [])
        return self._candidates(generation.state, tuple(generation.tokens), generation.vocabulary)

    def _read(self, reader: Reader, generations: Sequence[Generation]) -> list[list[Logits]]:
        return reader.read(
            [(generation, self._tree(generation).forks) for generation in generations]
        )

    def _scores(
        self, reader: Reader, generation: Generation, logits: list[Logits], also: int | None = None
    ) -> tuple[list[Path], LogLikelihoods]:
        """What may come next, with log-probabilities. In an open field: the best, and `also`."""
        tree, state = self._tree(generation), generation.state
        if tree.values:
            prior = self._prior(reader, generation, tree)
            return tree.values, normalised(tree.log_likelihoods(logits) - PRIOR_WEIGHT * prior)
        allowed = tree.forks[()]
        tokens = [choose(state, logits[0], allowed)]
        tokens += [also] if also is not None and state.permits(also) else []
        return [(token,) for token in tokens], normalised(logits[0])[allowed.searchsorted(tokens)]

    def _prior(self, reader: Reader, generation: Generation, tree: Candidates) -> LogLikelihoods:
        """How much the model likes each value whatever the ticket. It is read in a pass of its
        own, so that it is the same whichever batch needs it first."""
        key = (type(reader), tuple(generation.tokens))
        if key not in self._priors:
            if len(self._priors) == _REMEMBERED_PRIORS:
                self._priors.clear()
            blank = replace(self._blank, tokens=generation.tokens)
            self._priors[key] = tree.log_likelihoods(reader.read([(blank, tree.forks)])[0])
        return self._priors[key]


def _can_list(contract: Contract, name: str) -> bool:
    """An object that takes keys by pattern, or needs undeclared ones, has values without end."""
    values = contract.values(name, MAX_VALUES) or []
    by_pattern = any("patternProperties" in part for _, part in walk(contract.root))
    return bool(values) and not (by_pattern and any(isinstance(value, dict) for value in values))


def _confidence(generation: Generation, chances: dict[int, float]) -> Confidence:
    names = strict.decode(generation.vocabulary.decode(generation.tokens))
    fields = {name: chances.get(n, 1.0) for n, name in enumerate(names)}
    return Confidence(math.prod(fields.values()), fields, False)


def _take(generation: Generation, path: Path) -> None:
    for token in path:
        if not generation.finish_reason:
            generation.push(token)
