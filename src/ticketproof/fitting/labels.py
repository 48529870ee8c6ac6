"""A field's value as text, so that values can be counted, compared and stored."""

from collections.abc import Mapping, Sequence
from typing import Any

from ticketproof.strict import compact, decode
from ticketproof.suite import Contract

ABSENT = ""  # the label of an optional field that is left out; no JSON value is spelled so


def labels_of(answer: Mapping[str, Any], contract: Contract) -> tuple[str, ...]:
    return tuple(compact(answer[name]) if name in answer else ABSENT for name in contract.fields)


def answer_of(labels: Sequence[str], contract: Contract) -> dict[str, Any]:
    pairs = zip(contract.fields, labels, strict=True)
    return {name: decode(label) for name, label in pairs if label != ABSENT}


def nearest_fitting(
    labels: Sequence[str], known: Sequence[Mapping[str, Any]], contract: Contract
) -> Mapping[str, Any]:
    """The answer with these labels or, if a rule across fields forbids it, the nearest known."""
    if contract.fits(answer := answer_of(labels, contract)):
        return answer
    return max(known, key=lambda other: sum(map(str.__eq__, labels, labels_of(other, contract))))
