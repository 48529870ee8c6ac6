"""Runs and suite folders made from a few raw answers."""

import json

from ticketproof.answer import Answer
from ticketproof.metrics.run import Row, Run
from ticketproof.suite import Ticket, load_suite

SUPPORT = load_suite("support").contract
LABEL = {"category": "technical", "priority": "high", "product": "P02"}
RIGHT = SUPPORT.render(LABEL)
WRONG = SUPPORT.render(LABEL | {"product": "P03"})
HOSTILE = [
    "</script><img src=x onerror=\"document.title='hit'\">",
    "<!--<script>",
    "=1+1",
    "a\rb\x00c",
    "\x1b[31mred\x1b]0;title\x07",
    "a | b \\| c ``` @someone [link](http://example.com) [bold]",
    '{"montant": 1e999}',
    "9" * 5000,
    "[" * 100_000,
    '{"category": "\\ud800"}',
    "\ud800\u202e\u2028",
]


def make_run(answers, mode="constrained", contract=SUPPORT, labels=None, tickets=None, **more):
    """A run of `answers`. A string stands for an answer that ended on EOS."""
    answers = [Answer(a, "eos") if isinstance(a, str) else a for a in answers]
    labels = labels or [LABEL] * len(answers)
    tickets = tickets or [Ticket(f"t{n}", f"text {n}", label) for n, label in enumerate(labels)]
    rows = [Row.judged(t, a, contract) for t, a in zip(tickets, answers, strict=True)]
    facts = {"suite": "desk", "split": "test", "model": "tiny", "suite_size": len(rows)} | more
    return Run(mode=mode, contract=contract, rows=rows, **facts)


def moved_run(fixed, broken, kept=0, **more):
    """A run that fixed and broke so many of its baseline's tickets."""
    baseline = make_run([WRONG] * fixed + [RIGHT] * broken + [RIGHT] * kept)
    return make_run([RIGHT] * fixed + [WRONG] * broken + [RIGHT] * kept, baseline=baseline, **more)


def write_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def write_suite(parent, size=4, options=""):
    """The folder of a suite whose tickets are those of `make_run`."""
    folder = parent / "desk"
    folder.mkdir(exist_ok=True)
    (folder / "schema.json").write_text(json.dumps(SUPPORT.schema))
    (folder / "suite.toml").write_text(options)
    tickets = [{"id": f"t{n}", "text": f"text {n}", "expected": LABEL} for n in range(size)]
    write_lines(folder / "test.jsonl", tickets)
    return folder


def row(number, raw=RIGHT, **more):
    """A line of a file for `score`."""
    return {"id": f"t{number}", "mode": "free", "raw": raw, "finish_reason": "stop"} | more
