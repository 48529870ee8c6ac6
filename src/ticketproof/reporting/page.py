"""`report.html`: one file that asks nothing of the network."""

import base64
import hashlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, Template
from markupsafe import Markup

from ticketproof.files import read_text
from ticketproof.reporting import wording
from ticketproof.reporting.breakdown import Breakdown
from ticketproof.reporting.listing import listing
from ticketproof.reporting.overview import finding
from ticketproof.reporting.report import Report
from ticketproof.scoring.calibration import calibration_error
from ticketproof.scoring.failures import FAILURES
from ticketproof.text import printable

_TEMPLATES = Path(__file__).parent / "templates"


def render_page(report: Report) -> Iterator[str]:
    return _template().generate(report=report, parts=list(map(Breakdown, report.sections)))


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
        "say": wording,
        "finding": finding,
        "listing": listing,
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
