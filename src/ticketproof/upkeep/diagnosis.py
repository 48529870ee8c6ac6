"""Everything that `doctor` checks, in order."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ticketproof.backends.server.llama import LlamaCpp, find_program
from ticketproof.errors import TicketproofError
from ticketproof.models.store import models_folder
from ticketproof.reporting import check_report, read_report
from ticketproof.reporting.folder import SUMMARY
from ticketproof.settings import DEFAULT_MODEL, Settings
from ticketproof.suite import Suite, load_suite
from ticketproof.upkeep import machine
from ticketproof.upkeep.finding import Finding
from ticketproof.upkeep.weights import Weights, find_weights

_RERUN = "run again for a fresh report"


def diagnose(settings: Settings, reports: Path | None, suites: Sequence[str]) -> Iterator[Finding]:
    """With no `reports`, the default folder is checked if it holds a report."""
    named = [load_suite(suite) for suite in suites]
    weights = find_weights(settings.model or DEFAULT_MODEL)
    yield machine.check_python()
    hardware = None
    if not weights.is_gguf:
        hardware = yield from machine.check_torch(settings, weights.parameters)
    yield weights.finding
    if weights.is_gguf:  # llama.cpp keeps in main memory what the GPU cannot hold
        yield machine.check_memory(weights.stored, "cpu")
    elif hardware and weights.stored:
        loaded = weights.parameters * (4 if hardware.dtype == "float32" else 2)
        yield machine.check_memory(loaded, hardware.device)
    if weights.stored:
        yield machine.check_disk(models_folder(), weights.missing)
    yield machine.check_cache()
    yield _check_llama(settings, weights)
    if reports or Path("reports", SUMMARY).exists():
        yield from _check_reports(reports or Path("reports"), named)


def _check_llama(settings: Settings, weights: Weights) -> Finding:
    try:
        program = find_program()
    except TicketproofError as error:
        cause, _, fix = str(error).partition(". ")
        if weights.is_gguf:
            return Finding("problem", "llama-server", cause, fix)
        return Finding("note", "llama-server", f"{cause}; only GGUF models need it", fix)
    if not weights.is_gguf or weights.finding.state != "ok":  # `LlamaCpp` would download them
        return Finding("ok", "llama-server", program)
    try:
        details = LlamaCpp(settings).identity().details
    except TicketproofError as error:
        fix = "install a build of llama.cpp for this device, or name another"
        return Finding("problem", "llama-server", str(error), fix)
    return Finding("ok", "llama-server", f"{program}: {details['server']} on {details['device']}")


def _check_reports(folder: Path, named: Sequence[Suite]) -> Iterator[Finding]:
    try:
        names = {run.suite for run in read_report(folder).runs}
    except TicketproofError as error:
        yield Finding("problem", "reports", str(error), _RERUN)
        return
    suites = {suite.name: suite for suite in named if suite.name in names}
    for name in sorted(names - suites.keys()):
        try:
            suites[name] = load_suite(name)
        except TicketproofError as error:
            detail = f"not compared with its suite {name}: {error}"
            yield Finding("note", "reports", detail, "name the suite's folder with --suite")
    for problem in (problems := check_report(folder, suites.values())):
        yield Finding("problem", "reports", problem, _RERUN)
    if not problems:
        others = " and with ".join(["each other", *sorted(suites)])
        yield Finding("ok", "reports", f"{folder}: its files agree with {others}")
