"""Adding reviewed rows, such as a corrected `classify` output, to a split."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ticketproof.data.columns import find_column, positions
from ticketproof.data.draft import draft_suite
from ticketproof.data.entries import Recipe
from ticketproof.data.init import as_lines, describe_left_out
from ticketproof.data.readers import Export, open_bytes
from ticketproof.data.table import Table
from ticketproof.errors import TicketproofError
from ticketproof.files import MAX_FILE_BYTES, bundled, digest, locked, read_text, write_text
from ticketproof.suite import Suite, Ticket
from ticketproof.suite.tickets import copy_key, read_tickets
from ticketproof.text import counted, some

SPLITS = ("dev", "test", "calibration")


def add_rows(suite: Suite, export: Export, split: str, recipe: Recipe) -> list[str]:
    """Returns what there is to tell. What `recipe` leaves open is taken from the suite."""
    if suite.folder.resolve().is_relative_to(bundled("fixtures").resolve()):
        raise TicketproofError(f"{suite.name} is built in; copy {suite.folder} to add to it")
    text = recipe.text or suite.options.text_columns or ["text"]
    with open_bytes(export.path) as stream:
        table = export.table(stream, [*text, *suite.contract.fields])
        labels = recipe.labels or _label_columns(table, suite)
        slices = suite.read("test")[0].columns if suite.has("test") else ()
        keep = recipe.keep or [name for name in slices if positions(name, table.columns)]
        given = replace(recipe, text=text, labels=labels, contract=suite.contract, keep=keep)
        draft = draft_suite([table], given)
    if not draft.tickets:
        cause = f"{table.source}: holds no row with a text and a label that fits the contract"
        raise TicketproofError("\n".join([cause, *describe_left_out(draft)]))
    with locked(suite.folder / ".lock"):
        new, skipped = _new_tickets(suite, draft.tickets, bool(recipe.id), split)
        path = suite.folder / f"{split}.jsonl"
        old = read_text(path).rstrip("\n") if path.exists() else ""
        if len(whole := f"{old}\n".lstrip("\n") + as_lines(new)) > MAX_FILE_BYTES:
            raise TicketproofError(f"{path}: a suite's file is limited to 1 GiB")
        if new:
            write_text(path, whole)
    lines = [f"Read {table.source} ({table.form}), with the labels in {some(labels)}"]
    lines += [f"Left out {len(ids):,} {reason}: {some(ids)}" for reason, ids in skipped.items()]
    return [*lines, *describe_left_out(draft), f"Added {counted(len(new), 'ticket')} to {path}"]


def _label_columns(table: Table, suite: Suite) -> list[str]:
    """`classify` writes `predicted_X` where the input had an `X`, and either may be right."""
    names = []
    for name, field in suite.contract.fields.items():
        found = [name] * bool(find_column(name, table.columns))
        found += [f"predicted_{name}"] * bool(positions(f"predicted_{name}", table.columns))
        if len(found) > 1:
            raise TicketproofError(
                f"{table.source}: has both {' and '.join(found)}; say which holds the reviewed "
                "label with --label, once for each field"
            )
        names += found or [name] * field.required
    return names


def _new_tickets(
    suite: Suite, offered: Sequence[Ticket], has_ids: bool, to: str
) -> tuple[list[Ticket], dict[str, list[str]]]:
    """Those whose text is in no split yet, and the ids of the others by reason."""
    known = [
        (split, ticket)
        for split in filter(suite.has, SPLITS)
        for ticket in read_tickets(suite.folder / f"{split}.jsonl", suite.contract)
    ]
    held = {copy_key(ticket.text): (split, ticket) for split, ticket in known}
    ids, new, skipped = {ticket.id for _, ticket in known}, [], defaultdict(list)
    across = {t.id: split for split, t in known if has_ids and (split == "test") != (to == "test")}
    for ticket in offered:
        if (key := copy_key(ticket.text)) in held:
            where, other = held[key]
            same = suite.contract.same(other.expected, ticket.expected)
            skipped[f"already in {where}{'' if same else ' with another label'}"].append(ticket.id)
            continue
        if ticket.id in across:  # the same ticket, reworded or answered since
            skipped[f"whose id is in {across[ticket.id]}"].append(ticket.id)
            continue
        name = ticket.id if has_ids and ticket.id not in ids else f"added-{digest(key)[:12]}"
        new.append(replace(ticket, id=name))
        held[key] = "this file", ticket
        ids.add(name)
    return new, skipped
