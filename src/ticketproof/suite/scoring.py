"""When a field counts as right, where equality will not do: the `[fields]` of `suite.toml`."""

import json
import unicodedata
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from ticketproof.errors import describe
from ticketproof.imports import import_function, module_file
from ticketproof.strict import compact
from ticketproof.text import clipped, some

_RULES = ("exact", "text", "none")


@dataclass(frozen=True)
class Scoring:
    rules: Mapping[str, str] = field(default_factory=dict)  # by field; "exact" is left out
    sources: Mapping[str, bytes] = field(default_factory=dict, repr=False)  # at the merge base
    folder: Path = field(default=Path(), compare=False, repr=False)  # importable
    # A function may be slow, or ask a model: it sees each pair once.
    _verdicts: dict[str, bool] = field(default_factory=dict, compare=False, repr=False)
    _functions: dict[str, Callable[..., Any]] = field(
        default_factory=dict, compare=False, repr=False
    )
    failures: dict[str, str] = field(default_factory=dict, compare=False, repr=False)  # by field

    @classmethod
    def parse(cls, table: Any, fields: Collection[str], folder: Path) -> Self:
        if not isinstance(table, dict):
            raise ValueError('fields must be a table, such as [fields.summary] with score = "text"')
        for name, options in table.items():
            if name not in fields:
                raise ValueError(f"fields: unknown field {name!r}; the fields are {some(fields)}")
            if not isinstance(options, dict) or list(options) != ["score"]:
                raise ValueError(f'fields.{name} takes one setting, such as score = "text"')
            if not isinstance(rule := options["score"], str) or not (rule in _RULES or ":" in rule):
                raise ValueError(f"fields.{name}.score must be {', '.join(_RULES)} or pkg.mod:fn")
        rules = {name: each["score"] for name, each in table.items() if each["score"] != "exact"}
        if all(rules.get(name) == "none" for name in fields):
            raise ValueError("fields: no field is left to score")
        return cls(rules, folder=folder)

    def load(self) -> None:
        """Import the functions. Only a run that scores needs them, and production does not."""
        for name, rule in self.rules.items():
            if rule not in _RULES and name not in self._functions:
                own = self.folder / module_file(rule)  # another suite may have one of that name
                source = self.sources.get(name) or (own.read_bytes() if own.is_file() else None)
                self._functions[name] = import_function(rule, self.folder, source=source)

    def calls(self, name: str) -> bool:
        return self.rules.get(name, "exact") not in _RULES

    def normalised(self, name: str, value: Any) -> Any:
        return _loosened(value) if self.rules.get(name) == "text" else value

    def call(self, name: str, answer: Any, expected: Any) -> bool:
        """The verdict of a field's function. If it gives none, the field is wrong and runs fail."""
        if (key := compact([name, answer, expected])) not in self._verdicts:
            values = json.loads(key)[1:]  # its own copies
            try:
                self.load()
                if (verdict := self._functions[name](*values)) not in (True, False):
                    raise TypeError(f"it must return True or False, not {verdict!r}")
            except (Exception, SystemExit) as error:
                call = f"{self.rules[name]}({', '.join(clipped(repr(v), 80) for v in values)})"
                self.failures.setdefault(name, f"{call} failed: {describe(error)}")
                verdict = False
            self._verdicts[key] = bool(verdict)
        return self._verdicts[key]


def _loosened(value: Any) -> Any:
    """Each text in a value, without its letter case, its spacing and punctuation at its ends."""
    if isinstance(value, list):
        return list(map(_loosened, value))
    if isinstance(value, dict):
        return {key: _loosened(each) for key, each in value.items()}
    if not isinstance(value, str):
        return value
    text = " ".join(unicodedata.normalize("NFC", value).casefold().split())
    kept = [place for place in range(len(text)) if not _is_decoration(text, place)]
    return text[kept[0] : kept[-1] + 1] if kept else text


def _is_decoration(text: str, place: int) -> bool:
    """The signs of `-5`, `.5`, `50%` and `C#` are part of the value."""
    mark, starts_number = text[place], text[place + 1 : place + 2].isdigit()
    if mark in "%#" or (mark in "-." and starts_number):
        return False
    return mark == " " or unicodedata.category(mark)[0] == "P"
