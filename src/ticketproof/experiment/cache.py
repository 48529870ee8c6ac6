"""Results kept between runs, one small file each, so that no kill or second run can tear one."""

import json
from contextlib import suppress
from typing import Any

from ticketproof.files import cache_folder, digest, write_text


class Cache:
    """The results of one setup. `scope` is JSON data on everything that could change them."""

    def __init__(self, scope: object, read: bool, write: bool) -> None:
        self._home = cache_folder() / "answers"
        self._folder = self._home / digest(scope)
        self._read, self._write = read, write

    def get(self, key: object) -> Any:
        if self._read:
            with suppress(OSError, ValueError):
                return json.loads((self._folder / digest(key)).read_bytes())
        return None

    def put(self, key: object, value: object) -> None:
        if self._write:
            with suppress(OSError):  # a full or read-only cache only costs time
                self._home.mkdir(mode=0o700, parents=True, exist_ok=True)  # answers quote tickets
                write_text(self._folder / digest(key), json.dumps(value))
