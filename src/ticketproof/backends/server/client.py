"""JSON over HTTP with one server, within a deadline and a size limit."""

import io
import json
import os
import re
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from functools import reduce
from http.client import HTTPResponse
from typing import Any
from urllib.parse import unquote

import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3 import HTTPConnectionPool, HTTPSConnectionPool
from urllib3.connection import HTTPConnection, HTTPSConnection

from ticketproof.errors import TicketproofError
from ticketproof.text import masked_url, printable, url_secrets

KEY_VARIABLE = "TICKETPROOF_API_KEY"
MAX_BODY_BYTES = 1 << 20
_MAX_QUOTED = 300
SHORTEST_SECRET = 8


class Failure(Exception):
    """A request that brought no answer. The message is safe to print and to store."""

    transient = False  # asking again may help
    wait = 0.0  # seconds that the server asked us to wait


class TimedOut(Failure):
    transient = True


class Unreachable(Failure):
    transient = True


class Rejected(Failure):
    def __init__(self, status: int, cause: str, headers: Mapping[str, str]) -> None:
        super().__init__(f"HTTP {status}: {cause}")
        self.status = status
        self.transient = status in (408, 429) or status >= 500
        self.wait = max(0.0, _seconds_to_wait(headers))


def _seconds_to_wait(headers: Mapping[str, str]) -> float:
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(KeyError, ValueError):
            return float(headers[name]) / per_second
    with suppress(KeyError, ValueError, OverflowError):
        return parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
    return 0.0


def read_key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise TicketproofError(f"{KEY_VARIABLE} holds a character that no API key has")
    return key


def get_path(value: Any, *path: str | int) -> Any:
    """What lies at `path` in a reply of any shape, or None."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def listed(reply: Any, key: str) -> list[Any]:
    return items if isinstance(items := get_path(reply, key), list) else []


class Client:
    """Has no `Session`, so no proxy, `.netrc`, cookie or redirect can send anything elsewhere."""

    def __init__(self, url: str, key: str, timeout: float, connections: int = 1) -> None:
        url = _tidy(url)
        self.url = masked_url(url)  # to show
        versioned = re.search(r"/v\d+[a-z]*\d*(/|$)", urllib3.util.parse_url(url).path or "")
        self.api = url if versioned else f"{url}/v1"
        self.root = self.api.removesuffix("/v1")
        self._key = key
        self._secrets = [key, *(step for step in url_secrets(url) if len(step) >= SHORTEST_SECRET)]
        self._timeout = timeout
        self._headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._adapter = DeadlineAdapter(pool_maxsize=connections)

    def call(self, url: str, body: object = None) -> Any:
        """GET, or POST `body`, and return the decoded reply, or raise `Failure`."""
        response, data = self._exchange(url, body)
        text = data.decode(errors="replace")
        if response.status_code != 200:
            cause = "redirects are not followed" if response.is_redirect else _complaint(text)
            cause = self.quote(cause or response.reason)
            raise Rejected(response.status_code, cause, response.headers)
        try:
            return json.loads(data)
        except (ValueError, RecursionError):
            raise Failure(f"the reply is not JSON: {self.quote(text) or 'it is empty'}") from None

    def quote(self, words: object) -> str:
        """The server's own words, fit for a message: one short line without a secret."""
        text = reduce(_hide, filter(None, self._secrets), str(words))
        return printable(" ".join(text.split())[:_MAX_QUOTED])

    def conceal(self, raw: str, public: str) -> str:
        """`raw` without a secret. A stand-in such as `none`, or one in `public`, may be a label."""
        hidden = (s for s in self._secrets if len(s) >= SHORTEST_SECRET and s not in public)
        return reduce(_hide, hidden, raw)

    def close(self) -> None:
        self._adapter.close()

    def _exchange(self, url: str, body: object) -> tuple[requests.Response, bytearray]:
        request = requests.PreparedRequest()
        request.prepare("GET" if body is None else "POST", url, self._headers, json=body)
        total: Any = urllib3.Timeout(total=self._timeout)  # accepted, though not in the stubs
        verify = os.environ.get("REQUESTS_CA_BUNDLE") or True
        data = bytearray()
        try:
            with self._adapter.send(request, stream=True, timeout=total, verify=verify) as response:
                for chunk in response.iter_content(1 << 16):
                    data += chunk
                    if len(data) > MAX_BODY_BYTES:
                        raise Failure("the reply is larger than the limit of 1 MiB")
        except (OSError, urllib3.exceptions.HTTPError) as error:
            cause = _first_cause(error)
            if isinstance(error, requests.Timeout) or isinstance(cause, TimeoutError):
                raise TimedOut(f"timed out: no whole reply within {self._timeout:g} s") from None
            reason = self.quote(getattr(cause, "strerror", None) or cause)
            raise Unreachable(f"the connection to {self.url} failed: {reason}") from None
        return response, data


def _hide(text: str, secret: str) -> str:
    """However a server spells it back: JSON and URLs each escape punctuation their own way."""
    spellings = (
        c if c.isalnum() else rf"(?:\\{{0,4}}{re.escape(c)}|(?i:%|\\{{1,4}}u00)(?i:{ord(c):02x}))"
        for c in unquote(secret)
    )
    return re.sub("".join(spellings), "***", text.replace(secret, "***"))


def _tidy(url: str) -> str:
    url = url.strip()
    if re.search(r"[@?#]", url):  # not quoted: it may hold a secret
        raise TicketproofError(
            f"a server's URL cannot hold a password or a query; put the key in {KEY_VARIABLE}"
        )
    try:
        if not url.lower().startswith(("http://", "https://")):
            raise ValueError(url)
        url = str(requests.Request("GET", url).prepare().url)
    except ValueError:
        shown = masked_url(f"://{url}" if "://" not in url else url).removeprefix("://")
        raise TicketproofError(
            f"unknown server {shown!r}: give llama.cpp, or a URL such as http://localhost:8080"
        ) from None
    return url.rstrip("/").removesuffix("/chat/completions")


def _complaint(text: str) -> object:
    """The message of an error body: nested, as OpenAI's and llama.cpp's are, or flat."""
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        return text
    places = [("error", "message"), ("error",), ("message",), ("detail",)]
    return next(filter(None, (get_path(body, *place) for place in places)), text)


def _first_cause(error: BaseException) -> BaseException:
    """The system's own error, under the layers that urllib3 and requests add."""
    while type(error).__module__.startswith(("requests", "urllib3")) and error.__context__:
        error = error.__context__
    return error


class DeadlineAdapter(HTTPAdapter):
    """Send with `timeout=urllib3.Timeout(total=...)`."""

    def init_poolmanager(self, *args: Any, **kwargs: Any) -> None:
        super().init_poolmanager(*args, **kwargs)
        self.poolmanager.pool_classes_by_scheme = {"http": _Pool, "https": _SecurePool}


class _Reader(io.RawIOBase):
    def __init__(self, sock: socket.socket) -> None:
        self._socket = sock
        self._file = sock.makefile("rb", buffering=0)
        # urllib3 has just given the socket what is left of the total.
        self._deadline = time.monotonic() + (sock.gettimeout() or 0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        self._socket.settimeout(left)
        return self._file.readinto(buffer)

    def close(self) -> None:
        self._file.close()
        super().close()


class _Response(HTTPResponse):
    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        self.fp.close()
        self.fp = io.BufferedReader(_Reader(sock))


class _Pool(HTTPConnectionPool):
    class ConnectionCls(HTTPConnection):
        response_class = _Response


class _SecurePool(HTTPSConnectionPool):
    class ConnectionCls(HTTPSConnection):
        response_class = _Response
