"""The values that one field may take, as a tree of tokens, and their likelihoods."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ticketproof.decoding.mask import Logits, State, Tokens, select
from ticketproof.decoding.vocabulary import Vocabulary

Path: TypeAlias = tuple[int, ...]

_STRING = re.compile(r'"(?:[^"\\]|\\.?)*"?')


@dataclass(frozen=True)
class Candidates:
    forks: dict[Path, Tokens]  # where the model has a choice, and among which tokens
    values: list[Path]  # each runs on to the next field's first choice, or to EOS

    def log_likelihoods(self, logits: Sequence[Logits]) -> NDArray[np.float64]:
        """Of each value under the contract, from the logits at each fork. The chances sum to 1."""
        steps: dict[Path, float] = {}
        for (path, tokens), row in zip(self.forks.items(), logits, strict=True):
            select(row)  # refuses NaN
            for token, step in zip(tokens.tolist(), normalised(row).tolist(), strict=True):
                steps[*path, token] = step
        return np.array(
            [sum(steps.get(value[: n + 1], 0) for n in range(len(value))) for value in self.values]
        )


def normalised(scores: NDArray[np.floating]) -> NDArray[np.float64]:
    return np.asarray(scores - np.logaddexp.reduce(scores, dtype=np.float64))


def candidates(state: State, written: Path, vocabulary: Vocabulary) -> Candidates:
    """Every way to finish the field that `written` is in. They must be few enough to list."""
    field = fields_done(vocabulary.decode(written))
    found = Candidates({}, [])
    pending: list[tuple[State, Path]] = [(state, ())]
    while pending:
        state, path = pending.pop()
        if (token := state.forced()) is not None:
            tokens = [token]
        elif fields_done(vocabulary.decode(written + path)) > field:
            found.values.append(path)
            continue
        else:
            tokens = list(filter(state.permits, state.allowed().tolist()))
            found.forks[path] = np.array(tokens)
        for token in tokens:
            if token in vocabulary.eos:
                found.values.append((*path, token))
            else:
                pending.append((state.advance(token), (*path, token)))
    return found


def fields_done(text: str) -> int:
    """How many fields the start of a compact object has finished."""
    depth = commas = 0
    for character in _STRING.sub("", text):
        depth += (character in "[{") - (character in "]}")
        commas += character == "," and depth == 1
    return commas
