"""`report.html`: one file that asks nothing of the network."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ticketproof import text
from ticketproof.files import read_text
from ticketproof.metrics.statistics import calibration_error
from ticketproof.metrics.verdict import FAILURES
from ticketproof.reporting import groups, wording
from ticketproof.reporting.breakdown import Breakdown
from ticketproof.reporting.listing import listing
from ticketproof.reporting.report import RANKING_NOTE, Report, Section, finding, ranking_table
from ticketproof.text import printable

_TEMPLATES = Path(__file__).parent / "templates"


def render_page(report: Report) -> Iterator[str]:
    parts = [
        Breakdown(
            Section([rank.run for rank in section.ranking]),
            [gate for gate in report.gates if gate.suite == section.suite],
        )
        for section in report.sections
    ]
    return _template().generate(report=report, parts=parts)


@cache
def _template() -> Template:
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    script = "".join(read_text(_TEMPLATES / name) for name in ("marks.js", "page.js"))
    environment.globals |= {
        "say": SimpleNamespace(**vars(text) | vars(wording)),
        "finding": finding,
        "listing": listing,
        "groups": groups,
        "ranking_table": ranking_table,
        "RANKING_NOTE": RANKING_NOTE,
        "calibration_error": calibration_error,
        "FAILURES": FAILURES,
        "style": Markup(read_text(_TEMPLATES / "page.css")),
        "script": Markup(script),
        # The page's policy lets this script run and nothing else, should escaping ever fail.
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    return environment.get_template("page.html")


def _visible(value: object) -> object:
    return printable(value, keep="\n") if type(value) is str else value
