"""A field's value as text, so that values can be counted, compared and stored."""

from collections.abc import Mapping, Sequence
from typing import Any

from ticketproof.strict import compact, decode
from ticketproof.suite import Contract
from ticketproof.suite.extent import LARGEST_NUMBER
from ticketproof.suite.schema import listed_values, types_of

ABSENT = ""  # the label of an optional field that is left out; no JSON value is spelled so
MAX_TAGS = 1000


def label_of(name: str, answer: Mapping[str, Any], contract: Contract) -> str:
    if name not in answer:
        return ABSENT
    value = answer[name]
    if isinstance(value, float) and abs(value) <= LARGEST_NUMBER:  # 600.0 may be 600
        value = int(value) if contract.same_field(name, answer, {name: int(value)}) else value
    if isinstance(value, list) and contract.kind(name) == "set":
        value = sorted(value, key=compact)
    return compact(value)


def labels_of(answer: Mapping[str, Any], contract: Contract) -> tuple[str, ...]:
    return tuple(label_of(name, answer, contract) for name in contract.fields)


def listed_labels(name: str, contract: Contract) -> list[str] | None:
    """The labels of a field that is a choice from a list. A range or a structure is not."""
    for branch in contract.fields[name].branches:
        if listed_values(branch) is None and set(types_of(branch)) - {"boolean", "null"}:
            return None
    if (values := contract.values(name)) is None:
        return None
    labels = [label_of(name, {name: value}, contract) for value in values]
    return labels if contract.fields[name].required else [*labels, ABSENT]


def listed_tags(name: str, contract: Contract) -> list[str] | None:
    """The tags of a field that is a set of listed values, or else null."""
    plain = contract.kind(name) == "set" and set(contract.fields[name].types) <= {"array", "null"}
    tags = contract.labels(name) if plain else None
    return sorted(map(compact, tags)) if tags and len(tags) <= MAX_TAGS else None


def is_named(contract: Contract) -> bool:
    """Whether every field is a choice among words, or a set of them."""
    return all(
        any(
            label.startswith('"')
            for label in listed_labels(n, contract) or listed_tags(n, contract) or ()
        )
        for n in contract.fields
    )


def allows(name: str, label: str, contract: Contract) -> bool:
    if label == ABSENT:
        return not contract.fields[name].required
    return contract.field_fits(name, decode(label))


def answer_of(labels: Sequence[str], contract: Contract) -> dict[str, Any]:
    pairs = zip(contract.fields, labels, strict=True)
    return {name: decode(label) for name, label in pairs if label != ABSENT}


def nearest_fitting(
    labels: Sequence[str], known: Sequence[Mapping[str, Any]], contract: Contract
) -> Mapping[str, Any]:
    """The answer with these labels or, if a rule across fields forbids it, the nearest known."""
    if contract.fits(answer := answer_of(labels, contract)) or not known:
        return answer
    return max(known, key=lambda other: sum(map(str.__eq__, labels, labels_of(other, contract))))
