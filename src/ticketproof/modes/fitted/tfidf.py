"""TF-IDF of character n-grams, and the baseline that is a linear classifier on them."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

from ticketproof.modes.fitted.labels import labels_of, listed_labels
from ticketproof.modes.fitted.words import readable
from ticketproof.suite import Contract, Ticket

MAX_NGRAMS = 50_000
_VOCABULARY_TEXTS = 20_000

MAX_LABELS = 500  # of a field that is no list: free text has a label for each ticket

_HASHER = HashingVectorizer(
    preprocessor=lambda text: readable(text).casefold(),
    analyzer="char_wb",
    ngram_range=(2, 5),
    n_features=2**30,
    alternate_sign=False,
    norm=None,
    dtype=np.float32,
)


@dataclass(frozen=True)
class Ngrams:
    """The commonest n-grams, by their hashes: a fitted file must not spell out customers' words."""

    codes: NDArray[np.int32]
    rarity: NDArray[np.float32]

    @classmethod
    def fit(cls, texts: Sequence[str]) -> Self:
        sample = texts[:: 1 + len(texts) // _VOCABULARY_TEXTS]
        counts = _HASHER.transform([*sample, "-"])  # never an empty vocabulary
        codes, places, in_texts = np.unique(counts.indices, return_inverse=True, return_counts=True)
        kept = np.sort(np.argsort(-np.bincount(places, counts.data), kind="stable")[:MAX_NGRAMS])
        rarity = 1 + np.log((1 + len(sample)) / (1 + in_texts[kept]))
        return cls(codes[kept].astype(np.int32), rarity.astype(np.float32))

    @classmethod
    def from_format_1(cls, spelled: list[str], rarity: NDArray[np.float32]) -> Self:
        hasher = FeatureHasher(_HASHER.n_features, input_type="string", alternate_sign=False)
        return cls(hasher.transform([ngram] for ngram in spelled).indices, rarity)

    def vectors(self, texts: Sequence[str]) -> Any:
        """A sparse matrix with a row of length one for each text."""
        counts, order = _HASHER.transform(texts).tocoo(), self._order
        columns = order[np.searchsorted(self.codes, counts.col, sorter=order) % len(order)]
        known = self.codes[columns] == counts.col
        rows, columns = counts.row[known], columns[known].astype(np.int32)
        values = (1 + np.log(counts.data[known])) * self.rarity[columns]
        return normalize(csr_matrix((values, (rows, columns)), (len(texts), len(self.codes))))

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self.codes)


@dataclass(frozen=True)
class LinearClassifier:
    labels: list[str]
    weights: NDArray[np.float32]  # [n-gram, label]
    bias: NDArray[np.float32]

    @classmethod
    def fit(cls, vectors: Any, column: Sequence[str], listed: bool) -> Self:
        commonest = Counter(column).most_common(None if listed else MAX_LABELS)
        codes = {label: code for code, (label, _) in enumerate(commonest)}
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
        classifiers = [
            LinearClassifier.fit(vectors, column, listed_labels(name, contract) is not None)
            for name, column in zip(contract.fields, zip(*labels, strict=True), strict=True)
        ]
        known = {row: ticket.expected for row, ticket in zip(labels, tickets, strict=True)}
        return cls(ngrams, classifiers, list(known.values()))

    def predict(self, texts: Sequence[str]) -> list[tuple[str, ...]]:
        vectors = self.ngrams.vectors(texts)
        return list(zip(*(each.predict(vectors) for each in self.classifiers), strict=True))
