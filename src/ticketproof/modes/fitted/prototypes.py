"""Before there are labelled tickets: each label is known by its name and its description."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import normalize

from ticketproof.answer import Answer, Confidence
from ticketproof.errors import TicketproofError
from ticketproof.modes.fitted import ENCODERS
from ticketproof.modes.fitted.encoders import Encode, Encoders
from ticketproof.modes.fitted.labels import answer_of, label_of
from ticketproof.modes.fitted.replies import own_words
from ticketproof.modes.fitted.targets import descriptions
from ticketproof.modes.fitted.tfidf import Ngrams
from ticketproof.modes.fitted.words import readable
from ticketproof.strict import compact, decode
from ticketproof.suite import Contract

# The mean over these makes a name read like a ticket.
_TEMPLATES = [
    "{}",
    "{}?",
    "I have a question about {}.",
    "Can you help me with {}?",
    "My issue: {}",
]
_TEMPLATES += ["I need help: {}.", "Why {}?", "How do I {}?", "My {}."]
_ENCODER_WEIGHTS, _NGRAM_WEIGHT = (1.0, 0.5), 0.15
_SHARPNESS = 15.0

NOTE = "There are no dev tickets, so labels are known by name alone and every ticket needs review."


@dataclass(frozen=True)
class FieldPrototypes:
    labels: list[str]
    names: list[str]  # each label's name and description, for the n-grams
    centers: list[Tensor]  # for each encoder, what all labels have in common
    directions: list[Tensor]  # for each encoder: [label, width]


@dataclass(frozen=True)
class Prototypes:
    fields: list[FieldPrototypes]
    ngrams: Ngrams

    @classmethod
    def fit(cls, contract: Contract, encoders: Encoders) -> Self:
        fields = [_field(name, contract, encoders) for name in contract.fields]
        return cls(fields, Ngrams.fit([name for field in fields for name in field.names]))

    def answer(self, texts: Sequence[str], contract: Contract, encoders: Encoders) -> list[Answer]:
        own = [own_words(readable(text)) for text in texts]
        views, ngrams = [_views(encoders(name), own) for name in ENCODERS], self.ngrams.vectors(own)
        columns = []
        for name, field in zip(contract.fields, self.fields, strict=True):
            shared = (ngrams @ self.ngrams.vectors(field.names).T).toarray()
            parts = zip(_ENCODER_WEIGHTS, views, field.centers, field.directions, strict=True)
            scores = _NGRAM_WEIGHT * torch.from_numpy(shared)
            scores += sum(weight * (view - center) @ way.T for weight, view, center, way in parts)
            columns.append([_choice(name, field, row, contract) for row in scores])
        answers = []
        for row in zip(*columns, strict=True):
            labels, chances = zip(*row, strict=True)
            whole = float(torch.tensor(chances).prod())
            doubt = Confidence(whole, dict(zip(contract.fields, chances, strict=True)), False, True)
            answers.append(
                Answer(contract.render(answer_of(labels, contract)), "eos", confidence=doubt)
            )
        return answers


def _field(name: str, contract: Contract, encoders: Encoders) -> FieldPrototypes:
    words = [value for value in contract.labels(name) or () if isinstance(value, str) and value]
    if not words:
        raise TicketproofError(f"{name} is not a list of words, so fitted needs labelled tickets")
    said = descriptions(name, words, contract)
    owners = torch.tensor([words.index(word) for _, word in said]).repeat_interleave(
        len(_TEMPLATES)
    )
    texts = [template.format(text.lower()) for text, _ in said for template in _TEMPLATES]
    centers, directions = [], []
    for encoder in ENCODERS:
        views = _views(encoders(encoder), texts)
        means = normalize(views.new_zeros(len(words), views.shape[1]).index_add(0, owners, views))
        centers.append(means.mean(0))
        directions.append(normalize(means - centers[-1]))
    names = [" ".join(text for text, owner in said if owner == word) for word in words]
    return FieldPrototypes(list(map(compact, words)), names, centers, directions)


def _views(encode: Encode, texts: Sequence[str]) -> Tensor:
    return torch.stack([row.views[1] for row in encode(texts, False)])


def _choice(
    name: str, field: FieldPrototypes, scores: Tensor, contract: Contract
) -> tuple[str, float]:
    """The best label or, for a set, as few of the best as the contract allows, but one at least."""
    chances, order = (_SHARPNESS * scores).softmax(0).sort(descending=True)
    if contract.kind(name) != "set":
        return field.labels[order[0]], float(chances[0])
    size = max(1, *(branch.get("minItems", 0) for branch in contract.fields[name].branches))
    tags = [decode(field.labels[index]) for index in order[:size]]
    return label_of(name, {name: tags}, contract), float(chances[0])
