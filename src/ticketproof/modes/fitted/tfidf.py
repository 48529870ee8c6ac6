"""TF-IDF of character n-grams, and the baseline that is a linear classifier on them."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC

from ticketproof.modes.fitted.labels import labels_of
from ticketproof.modes.fitted.words import MAX_CHARACTERS
from ticketproof.suite import Contract, Ticket

MAX_NGRAMS = 50_000
_VOCABULARY_TEXTS = 20_000

MAX_LABELS = 500  # free text has a label for each ticket; only the commonest are learned


@dataclass(frozen=True)
class Ngrams:
    vocabulary: list[str]
    rarity: NDArray[np.float32]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        sample = [*texts[:: 1 + len(texts) // _VOCABULARY_TEXTS], "-"]  # never an empty vocabulary
        fitted = _vectorizer(max_features=MAX_NGRAMS).fit(sample)
        # That last text has already smoothed the number of texts.
        rarity = fitted.idf_ - np.log1p(1 / len(sample), dtype=np.float32)
        return cls(fitted.get_feature_names_out().tolist(), rarity)

    def vectors(self, texts: Sequence[str]) -> Any:
        """A sparse matrix with a row of length one for each text."""
        return self._vectorizer.transform(texts)

    @cached_property
    def _vectorizer(self) -> Any:
        vectorizer = _vectorizer(vocabulary=self.vocabulary)
        vectorizer.idf_ = self.rarity
        return vectorizer


def _vectorizer(**options: Any) -> Any:
    return TfidfVectorizer(
        preprocessor=lambda text: text[:MAX_CHARACTERS].casefold(),
        analyzer="char_wb",
        ngram_range=(2, 5),
        sublinear_tf=True,
        dtype=np.float32,
        **options,
    )


@dataclass(frozen=True)
class LinearClassifier:
    labels: list[str]
    weights: NDArray[np.float32]  # [n-gram, label]
    bias: NDArray[np.float32]

    @classmethod
    def fit(cls, vectors: Any, column: Sequence[str]) -> Self:
        codes = {label: i for i, (label, _) in enumerate(Counter(column).most_common(MAX_LABELS))}
        weights = np.zeros((vectors.shape[1], len(codes)), np.float32)
        bias = np.zeros(len(codes), np.float32)
        if len(codes) > 1:
            rows = [row for row, label in enumerate(column) if label in codes]
            with warnings.catch_warnings(action="ignore"):  # advice that a user cannot take
                svm = LinearSVC(dual=True, tol=0.1, random_state=0)
                svm.fit(vectors[rows], [codes[column[row]] for row in rows])
            scored = len(svm.coef_)  # of two labels, only the second has a score
            weights[:, -scored:], bias[-scored:] = svm.coef_.T, svm.intercept_
        return cls(list(codes), weights, bias)

    def predict(self, vectors: Any) -> list[str]:
        return [self.labels[code] for code in (vectors @ self.weights + self.bias).argmax(axis=1)]


@dataclass(frozen=True)
class TfidfModel:
    ngrams: Ngrams
    classifiers: list[LinearClassifier]
    known: list[Mapping[str, Any]]  # dev's different answers

    @classmethod
    def fit(cls, tickets: Sequence[Ticket], contract: Contract) -> Self:
        texts = [ticket.text for ticket in tickets]
        labels = [labels_of(ticket.expected, contract) for ticket in tickets]
        ngrams = Ngrams.fit(texts)
        vectors = ngrams.vectors(texts)
        classifiers = [LinearClassifier.fit(vectors, c) for c in zip(*labels, strict=True)]
        known = {row: ticket.expected for row, ticket in zip(labels, tickets, strict=True)}
        return cls(ngrams, classifiers, list(known.values()))

    def predict(self, texts: Sequence[str]) -> list[tuple[str, ...]]:
        vectors = self.ngrams.vectors(texts)
        return list(zip(*(each.predict(vectors) for each in self.classifiers), strict=True))
