"""TF-IDF of character n-grams, which needs no model and knows no language."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.preprocessing import normalize

from ticketproof.fitting.words import MAX_CHARACTERS

MAX_NGRAMS = 50_000
_VOCABULARY_TEXTS = 20_000


@dataclass(frozen=True)
class Ngrams:
    vocabulary: list[str]
    rarity: NDArray[np.float32]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        sample = [*texts[:: 1 + len(texts) // _VOCABULARY_TEXTS], "-"]  # never an empty vocabulary
        counter = _counter(max_features=MAX_NGRAMS)
        frequency = counter.fit_transform(sample).getnnz(axis=0)
        rarity = 1 + np.log(len(sample) / (1 + frequency), dtype=np.float32)
        return cls(counter.get_feature_names_out().tolist(), rarity)

    def vectors(self, texts: Sequence[str]) -> Any:
        """A sparse matrix with a row of length one for each text."""
        counts = self._counter.transform(texts)
        counts.data = (1 + np.log(counts.data)) * self.rarity[counts.indices]
        return normalize(counts, copy=False)

    @cached_property
    def _counter(self) -> Any:
        return _counter(vocabulary=self.vocabulary)


def _counter(**options: Any) -> Any:
    return CountVectorizer(
        preprocessor=lambda text: text[:MAX_CHARACTERS].casefold(),
        analyzer="char_wb",
        ngram_range=(2, 5),
        dtype=np.float32,
        **options,
    )
