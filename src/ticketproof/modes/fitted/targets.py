"""What there is to learn about a field: its labels, and whether its value stands in the text."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Self

from ticketproof.modes.fitted.labels import ABSENT, allows, listed_labels
from ticketproof.modes.fitted.words import Mention, find_numbers, readable, word_spans
from ticketproof.strict import compact, decode
from ticketproof.suite import Contract
from ticketproof.suite.schema import listed_values

# Two classes beside the labels. Neither is the spelling of a JSON value.
STATED = "stated"  # the value is in the ticket
OTHER = "other"  # it is not, and is no label either

EMPTY = ("null", ABSENT)
MAX_LABELS = 1000
_MAX_SPAN_WORDS = 16
_FEW_VALUES = 100  # up to here, listed strings are learned as labels rather than looked for


@dataclass(frozen=True)
class Finder:
    """Lists the values that a ticket mentions: its numbers, or its runs of words."""

    language: str
    span_words: int  # 0 to find numbers
    listed: list[str] | None  # the only strings allowed, found in any letter case

    def mentions(self, text: str) -> list[Mention]:
        words = word_spans(text)
        if not self.span_words:
            return [(a, b, compact(n)) for a, b, n in find_numbers(text, words, self.language)]
        spans = [
            (first, last, text[start : words[last][1]])
            for first, (start, _) in enumerate(words)
            for last in range(first, min(first + self.span_words, len(words)))
        ]
        if self.listed is None:
            return [(a, b, compact(span)) for a, b, span in spans]
        return [(a, b, found) for a, b, span in spans if (found := self._labels.get(span.lower()))]

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {value.lower(): compact(value) for value in self.listed or ()}


@dataclass(frozen=True)
class Target:
    name: str
    classes: list[str]  # the labels, then OTHER if there can be others, then STATED with a finder
    finder: Finder | None

    @classmethod
    def plan(
        cls, name: str, contract: Contract, texts: Sequence[str], truths: Sequence[str], tag: str
    ) -> tuple[Self, list[int]]:
        """The target, and the class of each dev ticket."""
        listed = listed_labels(name, contract)
        finder = _finder(listed, truths, tag)
        kinds = [
            STATED if finder and _states(finder, text, truth) else truth
            for text, truth in zip(texts, truths, strict=True)
        ]
        # A priority of 2 is in many tickets by luck, and then as often in the wrong ones.
        by_luck = sum(map(partial(_states, finder), texts[1:], truths)) if finder else 0
        if kinds.count(STATED) <= max(2 * by_luck, sum(t not in EMPTY for t in truths) / 4):
            finder, kinds = None, list(truths)
        counts = Counter(kind for kind in kinds if kind != STATED)
        # A free value that comes once says nothing of other tickets.
        labels = [label for label, count in counts.most_common() if count > 1 or listed]
        labels += [label for label in EMPTY if allows(name, label, contract)]
        labels += listed if listed and not finder else []
        classes = list(dict.fromkeys(labels or truths[:1]))[:MAX_LABELS]
        classes += [OTHER] * (not listed or not set(listed) <= set(classes))
        classes += [STATED] * bool(finder)
        codes = {kind: code for code, kind in enumerate(classes)}
        return cls(name, classes, finder), [codes.get(k, codes.get(OTHER, 0)) for k in kinds]

    def descriptions(self, contract: Contract) -> dict[str, int]:
        """Texts with their class, from the contract: each label's name, and what is said of it."""
        field = contract.fields[self.name]
        listed = set(listed_labels(self.name, contract) or ())
        codes = {
            value: code
            for code, label in enumerate(self.classes)
            if label in listed and isinstance(value := decode(label or "null"), str) and value
        }
        texts = {re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name): c for name, c in codes.items()}
        names = "|".join(map(re.escape, sorted(codes, key=len, reverse=True)))
        # As in "low: it can wait. high: work has stopped."
        clause = rf"(?<!\w)({names})[\"'`]?\s*(?:[:=(]|[-–—] )"
        parts = re.split(clause, field.description)[1:] if codes else []
        for name, said in zip(parts[::2], parts[1::2], strict=True):
            texts[f"{name}: {said.strip()}"] = codes[name]
        for branch in field.branches:
            said = branch.get("description") or branch.get("title")
            match listed_values(branch):
                case [str(name)] if said and said != field.description and name in codes:
                    texts[said] = codes[name]
        return {readable(text): code for text, code in texts.items()}


def _finder(listed: list[str] | None, truths: Sequence[str], language: str) -> Finder | None:
    values: list[Any] = [decode(truth) for truth in set(truths) - {ABSENT}]
    if any(type(value) in (int, float) for value in values):
        return Finder(language, 0, None)
    lengths = [len(word_spans(value)) for value in values if isinstance(value, str)]
    if not lengths or (listed and len(listed) <= _FEW_VALUES):
        return None
    strings = listed and [v for label in listed if isinstance(v := decode(label or "0"), str)]
    return Finder(language, min(max(lengths) + 2, _MAX_SPAN_WORDS), strings)


def _states(finder: Finder, text: str, truth: str) -> bool:
    return truth not in EMPTY and any(label == truth for _, _, label in finder.mentions(text))
