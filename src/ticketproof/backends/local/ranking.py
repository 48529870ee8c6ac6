"""Choosing each field by comparing its whole values, rather than token by token."""

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from ticketproof import strict
from ticketproof.answer import Confidence
from ticketproof.backends.base import Request
from ticketproof.backends.local.engine import Engine
from ticketproof.backends.local.generation import Generation
from ticketproof.backends.local.readers import PackedReader, PlainReader, Reader
from ticketproof.decoding import DecodingError
from ticketproof.decoding.candidates import Candidates, Path, candidates, fields_done, normalised
from ticketproof.decoding.mask import Logits, choose
from ticketproof.suite import Contract
from ticketproof.suite.schema import walk

MAX_VALUES = 1000  # a field with more is decoded greedily
PRIOR_WEIGHT = 0.7  # of a value's likelihood on an empty ticket; chosen on dev splits
_REMEMBERED_PRIORS = 4096

Scores = NDArray[np.float64]


class Ranker:
    """For requests that differ from `sample` in their text alone."""

    def __init__(self, engine: Engine, sample: Request) -> None:
        assert sample.contract
        self._engine = engine
        self._blank = engine.start(replace(sample, text=""))
        contract = sample.contract
        listed = [_can_list(contract, name) for name in contract.fields]
        skippable = sum(not field.required for field in contract.fields.values())
        self._listed = {n for n in range(len(listed)) if all(listed[n : n + 1 + skippable])}
        self._candidates = lru_cache(256)(candidates)
        self._priors: dict[tuple[type, Path], Scores] = {}

    def decode(self, prefix: Path, generations: Sequence[Generation]) -> None:
        engine = self._engine
        packer = engine.packer if engine.packs(generations[0]) else None
        reader = PackedReader(packer, engine.head, prefix) if packer else PlainReader(engine.model)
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
    ) -> tuple[list[Path], Scores]:
        """What may come next, with log-probabilities. In an open field: the best, and `also`."""
        tree, state = self._tree(generation), generation.state
        if tree.values:
            prior = self._prior(reader, generation, tree)
            return tree.values, normalised(tree.log_likelihoods(logits) - PRIOR_WEIGHT * prior)
        allowed = tree.forks[()]
        tokens = [choose(state, logits[0], allowed)]
        tokens += [also] if also is not None and state.permits(also) else []
        return [(token,) for token in tokens], normalised(logits[0])[allowed.searchsorted(tokens)]

    def _prior(self, reader: Reader, generation: Generation, tree: Candidates) -> Scores:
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
