"""A mode's answers, a batch at a time: cached, timed, and with every exception made an answer."""

import hashlib
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from ticketproof.answer import Answer
from ticketproof.errors import TicketproofError, describe
from ticketproof.files import PACKAGE, cache_folder, digest, library_versions, recall, remember
from ticketproof.modes.base import Mode
from ticketproof.text import tidied

Drafts = Mapping[str, Answer]  # earlier answers, by the ticket's text

_AFTER_THE_ANSWER = {"cli", "metrics", "plugin", "reporting", "snapshots"}


class Runner:
    """Nothing is loaded until an answer is missing from the cache."""

    def __init__(self, mode: Mode, use_cache: bool) -> None:
        self.mode = mode
        self.notes = list(mode.check())
        self.identity = identity = mode.identity()
        self.batch_size = mode.batch_size()
        inputs, keeps = mode.inputs, use_cache and identity.repeatable
        details = {name: fact for name, fact in identity.details.items() if name != "concurrency"}
        self.fingerprint = digest(
            [
                [inputs.contract.digest, inputs.prompt, inputs.token_limit, inputs.precision],
                [mode.name, inputs.answers_dev, identity.model, details],
            ]
        )
        scope = (
            [self.fingerprint, dict(identity.details), code_digest(), library_versions()]
            if keeps
            else None
        )
        self._cache = Cache(scope, read=keeps and mode.settings.cache, write=keeps)
        self._prepared = False
        self.notes += self._cache.get("notes") or []

    def prepare(self) -> None:
        """Load, connect or fit. What fails here fails for every ticket, so it is raised."""
        if not self._prepared:
            notes = self.mode.prepare()
            self._cache.put("notes", notes)  # a cached run must give the same warnings
            self.notes += notes
            self._prepared = True

    def unload(self) -> None:
        """The backend has let go of its model, so the next answer must prepare again."""
        self._prepared = False

    def answer(self, texts: Sequence[str], drafts: Drafts | None = None) -> list[Answer]:
        # Where rounding depends on the shape of the batch, only a whole batch is kept.
        alone = self.mode.independent or bool(self.mode.settings.servers)
        kept = [self._cache.get([text]) for text in texts] if alone else self._cache.get(texts)
        answers = {place: Answer.from_dict(data) for place, data in enumerate(kept or ()) if data}
        if missing := [place for place in range(len(texts)) if place not in answers]:
            asked = self._ask([texts[place] for place in missing], drafts or {})
            answers |= zip(missing, asked, strict=True)
            new = [_to_keep(answers[place]) for place in missing if self._cache.writes]
            if alone:
                for place, data in zip(missing, new, strict=False):
                    self._cache.put([texts[place]], data)
            elif all(new):
                self._cache.put(texts, new)
        return [answers[place] for place in range(len(texts))]

    def is_tie(self, text: str, recorded: Answer, today: Answer, recorded_dtype: str) -> bool:
        outputs = [(a.raw, a.finish_reason, a.token_ids) for a in (recorded, today)]
        key = {"tie": [text, outputs, recorded_dtype]}
        if (tie := self._cache.get(key)) is None:
            self.prepare()
            tie = bool(self.mode.is_tie(tidied(text), recorded, today, recorded_dtype))
            self._cache.put(key, tie)
        return bool(tie)

    def _ask(self, texts: Sequence[str], drafts: Drafts) -> list[Answer]:
        self.prepare()
        started = time.perf_counter()
        try:
            answers = self.mode.answer_again(list(map(tidied, texts)), list(map(drafts.get, texts)))
        except Exception as error:  # these tickets are errors; the next batch may fare better
            trace = None if isinstance(error, TicketproofError) else traceback.format_exc()
            answers = [replace(Answer.failed(describe(error)), traceback=trace)] * len(texts)
        share = (time.perf_counter() - started) / len(texts)
        return [replace(a, seconds=share) if a.seconds is None else a for a in answers]


class Cache:
    """Results kept between runs, one small file each, so that no kill or second run tears one."""

    def __init__(self, scope: object, read: bool, write: bool) -> None:
        """`scope` is JSON data on everything that could change the results."""
        self._home = cache_folder() / "answers"
        self._folder = self._home / digest(scope)
        self.reads, self.writes = read, write

    def get(self, key: object) -> Any:
        return recall(self._folder / digest(key)) if self.reads else None

    def put(self, key: object, value: object) -> None:
        if self.writes:
            with suppress(OSError):
                self._home.mkdir(mode=0o700, parents=True, exist_ok=True)  # answers quote tickets
                remember(self._folder / digest(key), value)


@cache
def code_digest() -> str:
    """A hash of all our source that can change an answer, so that no edit is missed."""
    files = {path.relative_to(PACKAGE).as_posix(): path for path in PACKAGE.rglob("*.py")}
    return digest(
        [
            (name, hashlib.sha256(path.read_text("utf-8").encode()).hexdigest())
            for name, path in sorted(files.items())
            if name.partition("/")[0] not in _AFTER_THE_ANSWER
        ]
    )


def _to_keep(answer: Answer) -> object:
    if answer.finish_reason == "error":
        return None
    return replace(answer, seconds=None, retries=0, cached=True, drafted=False).to_dict()
