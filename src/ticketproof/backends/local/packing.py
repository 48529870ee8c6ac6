"""Running many tickets through the model as one sequence, and no token of it twice.

Each token that is computed gets a slot for its keys and values. Slots form a tree, whose trunk is
the shared prompt, so tickets that start alike share them, and so do two modes of one ticket.
"""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import PreTrainedModel

from ticketproof.backends.local.attention import NAME, Pack, PackedPrompt, Piece
from ticketproof.backends.local.hardware import Sizes
from ticketproof.backends.local.kernels import can_prepack, only_rows
from ticketproof.decoding.vocabulary import common_length

_WORTH_PACKING = 16_000  # tokens of a pass, times those of the shared prompt


@dataclass
class Context:
    """What a ticket has seen: the first `shared` slots of the memory, then its own."""

    shared: int
    slots: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return self.shared + len(self.slots)

    @property
    def last(self) -> int:
        return self.slots[-1] if self.slots else self.shared - 1

    def rewind(self, length: int) -> None:
        del self.slots[length - self.shared :]


@dataclass(frozen=True)
class Span:
    """New tokens for a context, and the ones whose hidden state is wanted."""

    context: Context
    tokens: Sequence[int]
    reads: Sequence[int] = ()
    parents: Sequence[int] | None = None  # a tree: the token before each, or -1 for the context


@dataclass(frozen=True)
class _Run:
    """Tokens of one span that have new slots."""

    tokens: list[int]
    piece: Piece


class Packer:
    def __init__(self, model: PreTrainedModel, sizes: Sizes) -> None:
        self._model = model
        self._sizes = sizes
        self._decoder: Any = model.get_decoder()
        self._heads = model.config.get_text_config().num_attention_heads
        last_layer = getattr(self._decoder, "layers", [self._decoder])[-1]
        self._last_mlps = [m for name, m in last_layer.named_children() if name.endswith("mlp")]
        like: dict[str, Any] = {"dtype": model.dtype, "device": model.device}
        self._memory = [torch.empty(0, *shape, **like) for shape in _shapes(model)]
        self._prepacks = model.dtype == torch.float32 and can_prepack(self._memory[0])
        self._prefix: tuple[int, ...] = ()
        self._prompts: dict[int, PackedPrompt] = {}
        self.forget()

    @contextmanager
    def attending(self) -> Iterator[None]:
        """`begin` and `run` work within this. Outside it, the model has its own attention."""
        own = self._model.config._attn_implementation  # transformers has no public getter
        self._model.set_attn_implementation(NAME)
        try:
            yield
        except BaseException:
            self.release()  # slots may have been given out and never filled
            raise
        finally:
            self._model.set_attn_implementation(own)

    def begin(self, prefix: tuple[int, ...]) -> None:
        """Hold `prefix` for the next tickets to share."""
        if prefix != self._prefix:
            self._prefix, self._prompts = (), {}
            self.forget()
            self.run([Span(Context(0), prefix)])
            self._prefix = prefix
            self.forget()
        self._earlier, self._borrowed = self.used, set[int]()

    def forget(self) -> None:
        """Keep only the shared prompt."""
        self.used: int = len(self._prefix)
        self._earlier = self.used  # the slots from before `begin`
        self._children: dict[tuple[int, int], int] = {}  # by the slot before, and the token
        self._read, self._borrowed = set[int](), set[int]()
        self._fullest = (0, 0.0)  # of the passes: its tokens, and the seconds that each took

    def release(self) -> None:
        """Give the memory back. It otherwise stays as large as the largest wave made it."""
        self._memory = [table[:0].clone() for table in self._memory]
        self._prefix = ()
        self.forget()

    def context(self, prompt: list[int]) -> Context:
        return Context(common_length(self._prefix, prompt[:-1]))

    def holds(self, prompt: list[int]) -> bool:
        slot = (shared := len(self.context(prompt))) - 1
        for token in prompt[shared:]:
            if (slot := self._children.get((slot, token), -1)) < 0:
                return False
        return True

    @property
    def seconds_saved(self) -> float:
        """What the slots from before `begin` would have cost, had they been computed again."""
        return len(self._borrowed) * self._fullest[1]

    def run(self, spans: Sequence[Span], alone: bool = False) -> Tensor:
        """The hidden states at every span's `reads`, in order: [reads, hidden size].

        `alone` shares no slot but the prompt's, so that its rounding depends on nothing else.
        """
        first, reads = self.used, list[int]()
        shared = min((span.context.shared for span in spans), default=0)
        runs: list[_Run] = []
        for span in spans:
            runs += self._place(span, first, shared, {} if alone else self._children)
            slots = span.context.slots[len(span.context.slots) - len(span.tokens) :]
            reads += [slots[read] for read in span.reads]
        self._read.update(reads)
        self._reserve(first)
        batch, count = [], 0
        for run in runs:
            batch.append(run)
            count += len(run.tokens)
            if count >= self._sizes.pass_tokens or run is runs[-1]:
                self._forward(batch, first, shared)
                batch, first, count = [], first + count, 0
        return self._memory[-1][torch.tensor(reads, dtype=torch.long, device=self._model.device)]

    def _place(
        self, span: Span, first: int, shared: int, children: dict[tuple[int, int], int]
    ) -> Iterator[_Run]:
        """Find or give a slot for each token. A long span goes in pieces, to skip the future."""
        context, reads, new = span.context, set(span.reads), []
        parents = span.parents or range(-1, len(span.tokens) - 1)
        slots: list[int] = []
        for index, (token, parent) in enumerate(zip(span.tokens, parents, strict=True)):
            slot = children.get(key := (slots[parent] if parent >= 0 else context.last, token))
            if slot is None or (index in reads and slot < first and slot not in self._read):
                slot = children[key] = self.used
                self.used += 1
                new.append(index)
            elif slot < self._earlier:
                self._borrowed.add(slot)
            slots.append(slot)
        before = [*range(shared, context.shared), *context.slots]
        context.slots += slots
        tree = _ancestry(span.parents or ())
        for start in range(0, len(new), self._sizes.piece_tokens):
            rows = np.array(new[start : start + self._sizes.piece_tokens])
            width = rows[-1] + 1
            sees = np.ones((len(rows), len(before) + width), bool)
            own = tree[rows, :width] if span.parents else np.arange(width) <= rows[:, None]
            sees[:, len(before) :] = own
            yield _Run([span.tokens[row] for row in rows], Piece(before + slots[:width], sees))

    def _reserve(self, filled: int) -> None:
        for index, table in enumerate(self._memory):  # one at a time, so the peak stays low
            if self.used > len(table):
                grown = table.new_empty((self.used * 3 // 2, *table.shape[1:]))
                grown[:filled] = table[:filled]
                self._memory[index] = grown

    def _forward(self, runs: list[_Run], first: int, shared: int) -> None:
        started, device = time.perf_counter(), self._model.device
        tokens, pieces = [token for run in runs for token in run.tokens], [r.piece for r in runs]
        positions = shared - 1 + np.concatenate([piece.sees.sum(1) for piece in pieces])
        pack = Pack.of(self._memory, first, shared, pieces, self._heads, self._sizes.spare_pairs)
        if (
            self._prepacks
            and len(tokens) * shared >= _WORTH_PACKING
            and shared == len(self._prefix)
        ):
            pack = replace(pack, prompts=self._prompts)
        reads = [row for row in range(len(tokens)) if first + row in self._read]
        rows = torch.tensor(reads, dtype=torch.long, device=device)
        with only_rows(self._last_mlps, rows):
            hidden: Tensor = self._decoder(
                torch.tensor([tokens], device=device),
                position_ids=torch.from_numpy(positions).to(device)[None],
                attention_mask=pack.groups[0].mask[:1],  # any 4-D mask: none is then built
                use_cache=False,
                pack=pack,
            ).last_hidden_state
        self._memory[-1][first + rows] = hidden[0, rows]
        if len(tokens) > self._fullest[0]:
            hidden[0, 0, 0].item()  # waits for the device
            self._fullest = len(tokens), (time.perf_counter() - started) / len(tokens)


def token_bytes(model: PreTrainedModel) -> int:
    return sum(map(math.prod, _shapes(model))) * model.dtype.itemsize


def _shapes(model: PreTrainedModel) -> list[tuple[int, ...]]:
    """What a slot holds: each layer's keys and values and, if it is read, its hidden state."""
    config = model.config.get_text_config()
    heads = getattr(config, "num_attention_heads", None) or 1
    key_heads = getattr(config, "num_key_value_heads", None) or heads
    size = getattr(config, "head_dim", None) or config.hidden_size // heads
    return [*[(2, key_heads, size)] * config.num_hidden_layers, (config.hidden_size,)]


def _ancestry(parents: Sequence[int]) -> NDArray[np.bool_]:
    sees = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        if parent >= 0:
            sees[child] |= sees[parent]
    return sees
