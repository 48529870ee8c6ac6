"""What `init` tells its user."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ticketproof.exports.draft import Draft
from ticketproof.exports.numbers import DECIMAL_MARKS, parse_number
from ticketproof.exports.split import Split
from ticketproof.strict import compact
from ticketproof.suite import Field

RARE = 5  # dev tickets; with fewer, a label is seldom learnt
_MAX_LABELS, _MAX_LISTED = 100, 10


def describe(draft: Draft, split: Split) -> Iterator[str]:
    yield f"{len(draft.tickets):,} tickets: {len(split.dev):,} dev, {len(split.test):,} test"
    for field in draft.contract.fields.values():
        yield ""
        yield from _field(field, draft, split)
    if lines := [*_duplicates(split), *describe_left_out(draft)]:
        yield from ["", *lines]


def describe_left_out(draft: Draft) -> Iterator[str]:
    reasons = sorted(draft.left_out.items(), key=lambda item: -len(item[1]))
    if reasons:
        yield f"Rows left out: {sum(len(lines) for _, lines in reasons):,}"
    for reason, lines in reasons[:_MAX_LABELS]:
        yield f"  {len(lines):,}: {reason} (line {_some(map(str, lines))})"


def _field(field: Field, draft: Draft, split: Split) -> Iterator[str]:
    dev, test = (
        Counter(compact(ticket.expected.get(field.name)) for ticket in tickets)
        for tickets in (split.dev, split.test)
    )
    counts = dev + test
    yield f"{field.name}: {' or '.join(field.types)}, {len(counts):,} values"
    if draft.contract.values(field.name) is None:
        yield f"  open to others; the commonest are {_some(v for v, _ in counts.most_common())}"
    else:
        yield f"  {'all':>7} {'dev':>7} {'test':>7}"
        ranked = sorted(counts, key=lambda value: (-counts[value], value))
        for value in ranked[:_MAX_LABELS]:
            yield f"  {counts[value]:7,} {dev[value]:7,} {test[value]:7,}  {value[:200]}"
        if len(ranked) > _MAX_LABELS:
            yield f"  and {len(ranked) - _MAX_LABELS:,} more"
        if rare := [value for value in ranked if dev[value] < RARE]:
            yield f"  Too rare to learn well (under {RARE} dev tickets): {_some(rare)}"
    words = [value for value in field.schema.get("enum", ()) if isinstance(value, str)]
    others = [word for word in words if all(parse_number(word, m) is None for m in DECIMAL_MARKS)]
    if 0 < 2 * len(others) < len(words):
        yield f"  Read as words, not numbers, because of {_some(map(compact, others))}"
    if merged := draft.merged.get(field.name):
        pairs = (f"{compact(text)} -> {compact(value)}" for text, value in merged.items())
        yield f"  Spellings merged: {_some(pairs, _MAX_LABELS)}"


def _duplicates(split: Split) -> Iterator[str]:
    if split.ignored_form:
        yield "Most tickets share a form or a footer; that wording did not count as duplication."
    if groups := [group for group in split.groups if len(group) > 1]:
        yield (
            f"Duplicates and near-duplicates: {sum(map(len, groups)):,} tickets. "
            f"Each group stays on one side (groups: {len(groups):,}, largest: {len(groups[0]):,})."
        )
    disputed = []
    for group in groups:
        first = {ticket.text: ticket for ticket in reversed(group)}
        disputed += [
            f"{first[t.text].id} and {t.id}" for t in group if t.expected != first[t.text].expected
        ]
    if disputed:
        yield f"The same text with different labels: {_some(disputed)}"


def _some(items: Iterable[str], most: int = _MAX_LISTED) -> str:
    listed = list(items)
    more = f" and {len(listed) - most:,} more" if len(listed) > most else ""
    return ", ".join(item[:200] for item in listed[:most]) + more
