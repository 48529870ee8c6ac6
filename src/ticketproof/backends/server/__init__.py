"""The backend for OpenAI-compatible servers: the user's own, or a llama.cpp that we start."""

import re
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from functools import cached_property
from pathlib import PureWindowsPath

from ticketproof.answer import Answer
from ticketproof.backends import Identity, Request
from ticketproof.backends.server.chat import SAMPLING
from ticketproof.backends.server.client import SHORTEST_SECRET, Client, read_key
from ticketproof.backends.server.endpoint import Endpoint, ServerInfo, ask_info
from ticketproof.backends.server.llama import Address, LlamaCpp, model_name, start
from ticketproof.backends.server.pool import Pool
from ticketproof.errors import TicketproofError
from ticketproof.settings import Settings
from ticketproof.suite import Contract
from ticketproof.suite.schema import ASSERTIONS, Schema, types_of, walk
from ticketproof.text import printable

_BATCH_PER_LANE = 8  # lanes idle at a batch's end, so it holds several requests for each

# What llama.cpp turns into a grammar. No protocol says what another server does.
_ENFORCED = {"enum", "const", "properties", "required", "additionalProperties", "items"}
_COUNTS = {"minItems", "maxItems", "minLength", "maxLength"}
_MAX_COUNT = 1999  # beyond it, or with a class such as \d, the grammar does not compile
_PLAIN_PATTERN = re.compile(r"\^(?!.*(\\[bdsw]|\(\?)).*\$", re.IGNORECASE)
_BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_FORMATS = {"date", "time", "date-time", "uuid"}


class ServerBackend:
    def __init__(self, settings: Settings, borrowed: Callable[[], str] | None = None) -> None:
        """`borrowed` gives the `shared_url` of another process, whose llama-server is used."""
        self._settings = settings
        self._servers = list(dict.fromkeys(settings.servers))
        self._ours = "llama.cpp" in map(str.lower, self._servers)
        if self._ours and len(self._servers) > 1:
            raise TicketproofError("give either llama.cpp or URLs as the servers, not both")
        settings.check_limits()
        if len(key := read_key()) >= SHORTEST_SECRET and key in " ".join(settings.request):
            raise TicketproofError("a request field cannot hold the API key: it would be recorded")
        self._get_url = borrowed or self.shared_url
        self._turn: AbstractContextManager[object] = nullcontext()
        self._address: Address | None = None
        self._pool: Pool | None = None
        self._warm: set[Request] = set()
        self._starting = threading.Lock()
        self._cleanup = ExitStack()

    def identity(self) -> Identity:
        return self._identity

    def batch_size(self) -> int:
        lanes = len(self._servers) * self._settings.concurrency
        return 1 if lanes == 1 else lanes * _BATCH_PER_LANE

    def check(self, sample: Request) -> list[str]:
        if sample.ranked:
            raise TicketproofError("the mode scored needs a local model: servers give no logits")
        return unenforced(sample.contract) if sample.contract else []

    def prepare(self, sample: Request) -> None:
        if sample not in self._warm:
            endpoints = self._connect().endpoints
            with self._turn:
                for endpoint in endpoints:
                    endpoint.warm_up(sample)
            self._warm.add(sample)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        pool = self._connect()
        with self._turn:
            return pool.answer(requests)

    def is_tie(self, request: Request, answers: Sequence[Answer], recorded_dtype: str) -> bool:
        return False  # without logits, nothing shows that a choice was close

    def shared_url(self) -> str:
        """Start our llama-server if need be, and return what another process needs to reach it."""
        with self._starting:
            if self._address is None:
                with ExitStack() as cleanup:
                    self._address = start(self._llama.command(), self._llama.environment, cleanup)
                    self._cleanup.push(cleanup.pop_all())
            return str(self._address)

    def close(self) -> None:
        self._address, self._pool, self._turn, self._warm = None, None, nullcontext(), set()
        self._cleanup.close()

    @cached_property
    def _llama(self) -> LlamaCpp:
        return LlamaCpp(self._settings)

    @cached_property
    def _identity(self) -> Identity:
        if self._ours:
            return self._llama.identity()
        endpoints = self._connect().endpoints
        details = {
            "device": ", ".join(endpoint.client.url for endpoint in endpoints),
            "server": ", ".join(sorted({endpoint.served.kind for endpoint in endpoints})),
            "concurrency": self._settings.concurrency,
            **SAMPLING,
        }
        return Identity(f"{_common_model(endpoints)}@server", details, repeatable=False)

    def _connect(self) -> Pool:
        if self._pool is None:
            fields, model = self._settings.request_fields(), self._settings.model
            if self._ours:
                address = Address.parse(self._get_url())
                # Workers take turns, so waiting for a slot is neither latency nor a time-out.
                self._turn = address.turn()
                client = self._client(address.url, address.key())
                endpoints = [Endpoint(client, ServerInfo("llama.cpp"), fields, address.log_tail)]
            else:
                clients = [self._client(url, read_key()) for url in self._servers]
                endpoints = [Endpoint(c, ask_info(c, model), fields) for c in clients]
                _common_model(endpoints)
            self._pool = Pool(endpoints, self._settings.concurrency, self._settings.retries)
        return self._pool

    def _client(self, url: str, key: str) -> Client:
        client = Client(url, key, self._settings.timeout, self._settings.concurrency)
        return self._cleanup.enter_context(closing(client))


def _common_model(endpoints: Sequence[Endpoint]) -> str:
    names = {_short_name(endpoint.served.model) for endpoint in endpoints}
    if len(names) > 1:
        raise TicketproofError(f"the servers have different models: {', '.join(sorted(names))}")
    return names.pop()


def _short_name(model: str) -> str:
    """llama.cpp names a model by its file, whose folder differs among machines."""
    is_file = model.lower().endswith(".gguf")
    return printable(model_name(PureWindowsPath(model).name) if is_file else model)


def unenforced(contract: Contract) -> list[str]:
    return [
        f"a server may not enforce {keyword} at {path}; our validator judges each answer"
        for path, schema in walk(contract.schema)
        for keyword in schema
        if keyword in ASSERTIONS and not _is_enforced(keyword, schema)
    ]


def _is_enforced(keyword: str, schema: Schema) -> bool:
    if keyword == "type":
        return True
    if choice := next((k for k in ("$ref", "anyOf", "oneOf") if k in schema), None):
        return keyword == choice != "oneOf"  # siblings are dropped; oneOf is read as anyOf
    if keyword in _BOUNDS:
        return set(types_of(schema)) <= {"integer", "null"}
    if keyword == "pattern":
        return bool(_PLAIN_PATTERN.fullmatch(schema[keyword]))
    if keyword == "format":
        return schema[keyword] in _FORMATS
    if keyword in _COUNTS:
        return schema[keyword] <= _MAX_COUNT and not schema.keys() & {"pattern", "format"}
    return keyword in _ENFORCED
