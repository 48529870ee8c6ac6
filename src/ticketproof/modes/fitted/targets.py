"""What there is to learn about a field: its labels, and whether its value stands in the text."""

import re
from bisect import bisect, bisect_left
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from statistics import mode
from typing import Any, Self

import torch
from torch import Tensor

from ticketproof.modes.fitted.dates import find_dates, has_unsure_date
from ticketproof.modes.fitted.labels import ABSENT, allows, listed_labels, listed_tags
from ticketproof.modes.fitted.words import (
    Mention,
    Span,
    find_numbers,
    is_partly_read,
    readable,
    token_bounds,
    word_spans,
)
from ticketproof.strict import compact, decode
from ticketproof.suite import Contract
from ticketproof.suite.schema import branches, listed_values, types_of

# Two classes beside the labels. Neither is the spelling of a JSON value.
STATED = "stated"  # the value is in the ticket
OTHER = "other"  # it is not, and is no label either

EMPTY = ("null", ABSENT)
MAX_LABELS = 1000  # or as many listed ones as dev has
_MAX_SPAN_WORDS = 16
_FEW_VALUES = 100  # up to here, listed strings are learned as labels rather than looked for
_WHOLE_SHARE = 0.9  # of dev's values must be whole tokens, for parts of tokens to be ruled out
_SAMPLE = 300


@dataclass(frozen=True)
class Finder:
    """Lists the values that a ticket mentions: its numbers, its dates or its runs of words."""

    language: str
    span_words: int  # 0 to find numbers or dates
    listed: list[str] | None  # the only strings allowed, found in any letter case
    dates: bool = False
    whole: bool = False  # no run starts or ends within a token such as CK-1234-AB

    def mentions(self, text: str) -> list[Mention]:
        words = word_spans(text)
        if self.dates:
            return list(self._dates(text, words))
        if not self.span_words:
            return [(a, b, compact(n)) for a, b, n in find_numbers(text, words, self.language)]
        units = token_bounds(text, words) if self.whole else [(n, n) for n in range(len(words))]
        spans = [
            (first, last, text[words[first][0] : words[last][1]])
            for place, (first, _) in enumerate(units)
            for _, last in units[place : place + self.span_words]
        ]
        if self.listed is None:
            return [(a, b, compact(span)) for a, b, span in spans]
        return [(a, b, found) for a, b, span in spans if (found := self._labels.get(span.lower()))]

    def doubts(self, text: str, label: str) -> bool:
        """Whether a value may have been read only in part, or wrongly."""
        if self.dates:
            return has_unsure_date(text, self.language)
        if self.span_words:  # as long as a run can be, so it may have been cut
            value = decode(label or "null")
            return (
                not self.listed and isinstance(value, str) and self.length(value) >= self.span_words
            )
        words = word_spans(text)
        spans = [(words[a][0], words[b][1]) for a, b, own in self.mentions(text) if own == label]
        return bool(spans) and all(is_partly_read(text, *span) for span in spans)

    def length(self, value: str) -> int:
        words = word_spans(value)
        return len(token_bounds(value, words) if self.whole else words)

    def _dates(self, text: str, words: list[Span]) -> Iterator[Mention]:
        starts = [start for start, _ in words]
        for start, end, day in find_dates(text, self.language):
            if day:
                yield bisect(starts, start) - 1, bisect_left(starts, end) - 1, f'"{day}"'

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {value.lower(): compact(value) for value in self.listed or ()}


@dataclass(frozen=True)
class Tags:
    """A set of listed values."""

    names: list[str]  # as labels, in the order of a set's label
    fewest: int
    most: int
    blank: str  # how dev usually says that there is none: [], null or nothing

    @classmethod
    def of(cls, name: str, contract: Contract, truths: Sequence[str]) -> Self | None:
        if not (names := listed_tags(name, contract)):
            return None
        [rule, *_] = (b for b in contract.fields[name].branches if "array" in types_of(b))
        blanks = [truth for truth in truths if truth in (*EMPTY, "[]")]
        fewest = 0 if blanks else rule.get("minItems", 0)
        return cls(names, fewest, rule.get("maxItems", len(names)), mode(blanks or ["[]"]))

    def marks(self, truths: Sequence[str]) -> Tensor:
        """[ticket, tag]"""
        sets = [set(map(compact, decode(truth or "null") or ())) for truth in truths]
        return torch.tensor([[tag in own for tag in self.names] for own in sets], dtype=torch.int8)

    def label(self, tags: Collection[int]) -> str:
        return f"[{','.join(self.names[tag] for tag in sorted(tags))}]" if tags else self.blank


@dataclass(frozen=True)
class Target:
    name: str
    classes: list[str]  # the labels, then OTHER if there can be others, then STATED with a finder
    finder: Finder | None
    tags: Tags | None = None  # then the classes are the tags

    @classmethod
    def plan(
        cls, name: str, contract: Contract, texts: Sequence[str], truths: Sequence[str], tag: str
    ) -> tuple[Self, Tensor]:
        """The target, and each dev ticket's classes: [ticket, class]."""
        if tags := Tags.of(name, contract, truths):
            return cls(name, tags.names, None, tags), tags.marks(truths)
        listed = listed_labels(name, contract)
        is_date = any(b.get("format") == "date" for b in contract.fields[name].branches)
        finder = (
            Finder(tag, 0, None, dates=True) if is_date else _finder(listed, texts, truths, tag)
        )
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
        classes = list(dict.fromkeys(labels or [_stand_in(name, truths[0], contract)]))[
            : max(MAX_LABELS, len(counts) if listed else 0)
        ]
        classes += [OTHER] * (not listed or not set(listed) <= set(classes))
        classes += [STATED] * bool(finder)
        codes = {kind: code for code, kind in enumerate(classes)}
        own = torch.tensor([codes.get(kind, codes.get(OTHER, 0)) for kind in kinds])
        marks = torch.zeros(len(own), len(classes), dtype=torch.int8)
        return cls(name, classes, finder), marks.scatter_(1, own[:, None], 1)

    def descriptions(self, contract: Contract) -> dict[str, int]:
        """Texts with their class, from the contract."""
        listed = set(self.classes if self.tags else listed_labels(self.name, contract) or ())
        codes = {
            value: code
            for code, label in enumerate(self.classes)
            if label in listed and isinstance(value := decode(label or "null"), str) and value
        }
        return {text: codes[word] for text, word in descriptions(self.name, codes, contract)}


def descriptions(name: str, words: Collection[str], contract: Contract) -> list[tuple[str, str]]:
    """Texts with the label that they are about: each one's name, and what is said of it."""
    field = contract.fields[name]
    texts = [(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", word), word) for word in words]
    names = "|".join(map(re.escape, sorted(words, key=len, reverse=True)))
    # As in "low: it can wait. high: work has stopped."
    clause = rf"(?<!\w)({names})[\"'`]?\s*(?:[:=(]|[-–—] )"
    parts = re.split(clause, field.description)[1:] if words else []
    texts += [(f"{w}: {said.strip()}", w) for w, said in zip(parts[::2], parts[1::2], strict=True)]
    items = (
        b for own in field.branches if "items" in own for b in branches(own["items"], contract.root)
    )
    for branch in (*field.branches, *items):
        said = branch.get("description") or branch.get("title")
        match listed_values(branch):
            case [str(word)] if said and said != field.description and word in words:
                texts.append((said, word))
    return [(readable(text), word) for text, word in texts]


def _finder(
    listed: list[str] | None, texts: Sequence[str], truths: Sequence[str], language: str
) -> Finder | None:
    values: list[Any] = [decode(truth) for truth in set(truths) - {ABSENT}]
    if any(type(value) in (int, float) for value in values):
        return Finder(language, 0, None)
    strings = [value for value in values if isinstance(value, str)]
    if not strings or (listed and len(listed) <= _FEW_VALUES):
        return None
    allowed = listed and [v for label in listed if isinstance(v := decode(label or "0"), str)]
    finders, found = [], []
    for blank in (Finder(language, 1, allowed, whole=whole) for whole in (True, False)):
        longest = max(map(blank.length, strings))
        finders.append(replace(blank, span_words=min(longest + 2, _MAX_SPAN_WORDS)))
        found.append(sum(map(partial(_states, finders[-1]), texts[:_SAMPLE], truths)))
    return finders[found[0] < _WHOLE_SHARE * found[1]]


def _states(finder: Finder, text: str, truth: str) -> bool:
    return truth not in EMPTY and any(label == truth for _, _, label in finder.mentions(text))


def _stand_in(name: str, truth: str, contract: Contract) -> str:
    """The answer when a value is required and none is found. It should be no customer's own."""
    value = decode(truth or "null")
    if not isinstance(value, str):
        return truth
    masked = compact(re.sub(r"[A-Z]", "X", re.sub(r"[^\WA-Z\d_]", "x", re.sub(r"\d", "0", value))))
    return masked if allows(name, masked, contract) else truth
