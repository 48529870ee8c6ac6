"""Finding and loading a suite folder."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ticketproof.errors import TicketproofError
from ticketproof.files import bundled, digest, read_text
from ticketproof.suite.contract import Contract
from ticketproof.suite.options import Options, read_options
from ticketproof.suite.prompt import build_prompt
from ticketproof.suite.tickets import Ticket, read_tickets
from ticketproof.suite.vetting import read_contract

DEFAULT_TOKEN_LIMIT = 128
MAX_DEFAULT_TOKEN_LIMIT = 4096  # a huge maxLength must not let `free` ramble for hours
_HASHED_TOGETHER = 1000  # tickets, so that a large suite is never copied whole


@dataclass(frozen=True)
class Suite:
    name: str
    folder: Path
    contract: Contract
    prompt: str
    token_limit: int
    options: Options

    def has(self, split: str) -> bool:
        return (self.folder / f"{split}.jsonl").is_file()

    def read(self, split: str) -> tuple[Ticket, ...]:
        path = self.folder / f"{split}.jsonl"
        if not (tickets := read_tickets(path, self.contract)):
            raise TicketproofError(f"{path}: holds no tickets")
        return tickets

    def hashes(self, tickets: Sequence[Ticket]) -> dict[str, str]:
        starts = range(0, len(tickets), _HASHED_TOGETHER)
        parts = (tickets[start : start + _HASHED_TOGETHER] for start in starts)
        return {
            "prompt": digest(self.prompt),
            "schema": self.contract.digest,
            "tickets": digest([digest([(t.id, t.text, t.expected) for t in p]) for p in parts]),
        }


def load_suite(location: str | Path, base: Path = Path()) -> Suite:
    """The suite in a folder (relative to `base`), or the built-in one of that name."""
    folder = _find(location, base)
    contract = read_contract(folder / "schema.json")
    options = read_options(folder / "suite.toml", contract.fields)
    prompt_file = folder / "prompt.txt"
    prompt = read_text(prompt_file).strip() if prompt_file.exists() else build_prompt(contract)
    if not prompt:
        raise TicketproofError(f"{prompt_file}: is empty; delete it to use the built prompt")
    token_limit = options.token_limit or default_token_limit(contract)
    return Suite(folder.resolve().name, folder, contract, prompt, token_limit, options)


def default_token_limit(contract: Contract) -> int:
    fitting_limit = min(contract.longest_answer() + 1, MAX_DEFAULT_TOKEN_LIMIT)  # and EOS
    return max(DEFAULT_TOKEN_LIMIT, fitting_limit)


def _find(location: str | Path, base: Path) -> Path:
    folder = base / location
    built_in = {path.name: path for path in bundled("fixtures").iterdir() if path.is_dir()}
    if (folder / "schema.json").is_file():
        return folder
    if str(location) in built_in:
        return built_in[str(location)]
    cause = "has no schema.json" if folder.is_dir() else "is not a folder"
    raise TicketproofError(
        f"{folder}: {cause}. A suite is a folder with schema.json and test.jsonl, "
        f"or one of: {', '.join(sorted(built_in))}"
    )
