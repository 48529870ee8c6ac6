"""JSON and JSON Lines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from ticketproof.errors import TicketproofError
from ticketproof.exports.cells import ABSENT, Row
from ticketproof.exports.header import positions
from ticketproof.exports.source import TextSource
from ticketproof.exports.table import Table
from ticketproof.files import MAX_FILE_BYTES
from ticketproof.suite.jsonl import decode_at, decode_lines

MAX_KEYS = 16_384  # as many as Excel has columns
_Records = Iterable[tuple[int, dict[str, Any]]]


def read_records(source: TextSource, wanted: Sequence[str]) -> Table:
    """JSON Lines are streamed. One JSON document, such as an array, is read whole."""
    records: Callable[[], _Records]
    if _is_one_document(source):
        form, records = "JSON", partial(enumerate, _listed(source, wanted), 1)
    else:
        form, records = "JSON Lines", lambda: decode_lines(source.lines(), source.name)
    keys: dict[str, None] = {}
    for line, record in records():
        keys |= dict.fromkeys(record)
        if len(keys) > MAX_KEYS:
            raise TicketproofError(f"{source.name}:{line}: more than {MAX_KEYS:,} different keys")

    def read() -> Iterator[Row]:
        for line, record in records():
            yield Row(line, [record.get(key, ABSENT) for key in keys])

    return Table(source.name, f"{source.form}, {form}", list(keys), read)


def _is_one_document(source: TextSource) -> bool:
    lines = filter(None, map(str.strip, source.lines()))
    first, second = next(lines, ""), next(lines, "")
    if first.startswith("{") and second:
        return first.count("{") > first.count("}") and not first.endswith("}")
    return first.startswith(("[", "{"))


def _listed(source: TextSource, wanted: Sequence[str]) -> list[dict[str, Any]]:
    """The objects of an array, which may be wrapped as in `{"tickets": [...]}`; or one object."""
    if source.size > MAX_FILE_BYTES:
        raise TicketproofError(f"{source.name}: JSON is limited to 1 GiB; JSON Lines are not")
    value = decode_at("".join(source.lines()), source.name)
    if isinstance(value, dict):
        lists = [v for v in value.values() if isinstance(v, list) and v and isinstance(v[0], dict)]
        value = max([*lists, [value]], key=lambda records: _rate(records, wanted))
    for number, record in enumerate(value, 1):
        if not isinstance(record, dict):
            raise TicketproofError(f"{source.name}: item {number} of the array is not an object")
    return list(value)


def _rate(records: list[dict[str, Any]], wanted: Sequence[str]) -> tuple[int, int]:
    keys = list(records[0])
    return sum(bool(positions(name.partition(".")[0], keys)) for name in wanted), len(records)
