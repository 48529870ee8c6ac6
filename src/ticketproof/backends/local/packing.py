"""Running many tickets through the model as one sequence, over one copy of the shared prompt."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedModel
from transformers.masking_utils import sdpa_mask

from ticketproof.backends.local.hardware import Sizes
from ticketproof.backends.local.kernels import only_rows
from ticketproof.decoding.vocabulary import common_length

NAME = "ticketproof"


@dataclass(frozen=True)
class Group:
    """Consecutive tokens of a pass that attend in one call."""

    slots: Tensor  # [keys]: what any of them can see
    mask: Tensor  # [tokens * heads per key head, keys], additive


@dataclass(frozen=True)
class Pack:
    memory: Tensor  # [layers, slots, 2, key heads, head size]: keys and values
    first_slot: int  # where this pass's keys and values go
    groups: list[Group]


def _attend(
    module: Any,
    query: Tensor,  # [1, heads, tokens, head size]
    key: Tensor,  # [1, key heads, tokens, head size]
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    pack: Pack,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    _batch, key_heads, tokens, size = key.shape
    memory = pack.memory[module.layer_idx]
    new = memory[pack.first_slot : pack.first_slot + tokens]
    torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1, out=new)

    # Heads that share a key head become extra query rows, so keys are never repeated.
    rows = query.unflatten(1, (key_heads, -1)).transpose(2, 3).flatten(2, 3)
    queries = rows.split([len(group.mask) for group in pack.groups], dim=2)
    outputs = []
    for group, own in zip(pack.groups, queries, strict=True):
        keys, values = memory.index_select(0, group.slots).permute(1, 2, 0, 3).split(1)
        if softcap:
            scores = (own @ keys.mT * ((scaling or size**-0.5) / softcap)).tanh() * softcap
            output = (scores + group.mask).softmax(-1, torch.float32).to(own.dtype) @ values
        else:
            output = scaled_dot_product_attention(own, keys, values, group.mask, scale=scaling)
        outputs.append(output[0].unflatten(1, (-1, query.shape[1] // key_heads)).transpose(0, 1))
    return torch.cat(outputs).reshape(1, tokens, -1, size), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, sdpa_mask)


@dataclass
class Context:
    """What a ticket has seen: the first `shared` slots of the memory, then its own."""

    shared: int
    slots: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return self.shared + len(self.slots)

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
class _Piece:
    """A span, or part of a long one, with its place in the memory."""

    tokens: Sequence[int]
    reads: list[int]
    shared: int
    slots: list[int]  # the context's, then these tokens'
    sees: NDArray[np.bool_]  # [tokens, tokens]

    def positions(self) -> NDArray[np.int64]:
        before = self.shared + len(self.slots) - len(self.tokens)
        return np.asarray(before + self.sees.sum(axis=1) - 1)


class Packer:
    def __init__(self, model: PreTrainedModel, sizes: Sizes) -> None:
        self._model = model
        self._sizes = sizes
        self._decoder: Any = model.get_decoder()
        self._config = config = model.config.get_text_config()
        heads = config.num_attention_heads
        key_heads = getattr(config, "num_key_value_heads", None) or heads
        head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        self._heads_per_key = heads // key_heads
        last_layer = getattr(self._decoder, "layers", [self._decoder])[-1]
        self._last_mlps = [m for name, m in last_layer.named_children() if name.endswith("mlp")]
        shape = (config.num_hidden_layers, 0, 2, key_heads, head_size)
        self._memory = torch.empty(shape, dtype=model.dtype, device=model.device)
        self._prefix: tuple[int, ...] = ()
        self._used = 0

    @contextmanager
    def attending(self) -> Iterator[None]:
        """`begin` and `run` work within this. Outside it, the model has its own attention."""
        own = self._model.config._attn_implementation  # transformers has no public getter
        self._model.set_attn_implementation(NAME)
        try:
            yield
        finally:
            self._model.set_attn_implementation(own)

    def begin(self, prefix: tuple[int, ...]) -> None:
        """Forget earlier tickets, and hold `prefix` for the next ones to share."""
        if prefix != self._prefix:
            self._prefix, self._used = (), 0
            self.run([Span(Context(0), prefix)])
            self._prefix = prefix
        self._used = len(prefix)

    def release(self) -> None:
        """Give the memory back. It otherwise stays as large as the largest wave made it."""
        self._memory = self._memory[:, :0].clone()
        self._prefix, self._used = (), 0

    def context(self, prompt: list[int]) -> Context:
        return Context(common_length(self._prefix, prompt[:-1]))

    def run(self, spans: Sequence[Span]) -> Tensor:
        """The hidden states at every span's `reads`, in order: [reads, hidden size]."""
        self._reserve(sum(len(span.tokens) for span in spans))
        hidden, pieces, count = [], [], 0
        for span in spans:
            for piece in self._cut(span):
                pieces.append(piece)
                if (count := count + len(piece.tokens)) >= self._sizes.pass_tokens:
                    hidden.append(self._forward(pieces))
                    pieces, count = [], 0
        if pieces or not hidden:
            hidden.append(self._forward(pieces))
        return torch.cat(hidden)

    def _reserve(self, count: int) -> None:
        layers, capacity, *rest = self._memory.shape
        if self._used + count > capacity:
            grown = self._memory.new_empty((layers, (self._used + count) * 3 // 2, *rest))
            grown[:, : self._used] = self._memory[:, : self._used]
            self._memory = grown

    def _cut(self, span: Span) -> Iterator[_Piece]:
        """A long span goes in pieces, so that its attention skips the future."""
        step = self._sizes.piece_tokens if span.parents is None else len(span.tokens)
        for start in range(0, len(span.tokens), step):
            tokens = span.tokens[start : start + step]
            span.context.slots += range(self._used, self._used + len(tokens))
            self._used += len(tokens)
            reads = [read - start for read in span.reads if start <= read < start + step]
            sees = (
                np.tri(len(tokens), dtype=bool) if span.parents is None else _ancestry(span.parents)
            )
            yield _Piece(tokens, reads, span.context.shared, span.context.slots.copy(), sees)

    def _forward(self, pieces: list[_Piece]) -> Tensor:
        device = self._model.device
        tokens: list[int] = []
        reads: list[int] = []
        for piece in pieces:
            reads += [len(tokens) + read for read in piece.reads]
            tokens += piece.tokens
        if not tokens:
            return self._memory.new_empty((0, self._config.hidden_size))
        positions = np.concatenate([piece.positions() for piece in pieces])
        groups = [self._group(members) for members in self._neighbours(pieces)]
        rows = torch.tensor(reads, dtype=torch.long, device=device)
        with only_rows(self._last_mlps, rows):
            hidden: Tensor = self._decoder(
                torch.tensor([tokens], device=device),
                position_ids=torch.from_numpy(positions).to(device)[None],
                attention_mask=groups[0].mask[None, None],  # any 4-D mask: none is then built
                use_cache=False,
                pack=Pack(self._memory, self._used - len(tokens), groups),
            ).last_hidden_state
        return hidden[0, rows]

    def _neighbours(self, pieces: list[_Piece]) -> Iterator[list[_Piece]]:
        """Attention grows with the square of a group, and each group costs a call."""
        members: list[_Piece] = []
        queries = keys = 0
        for piece in pieces:
            queries, keys = queries + len(piece.tokens), keys + len(piece.slots)
            if members and queries * keys > self._sizes.group_area:
                yield members
                members, queries, keys = [], len(piece.tokens), len(piece.slots)
            members.append(piece)
        yield members

    def _group(self, members: list[_Piece]) -> Group:
        slots = list(range(max(piece.shared for piece in members)))
        keys = len(slots) + sum(len(piece.slots) for piece in members)
        sees = np.zeros((sum(len(piece.tokens) for piece in members), keys), dtype=bool)
        row = 0
        for piece in members:
            count = len(piece.tokens)
            own = sees[row : row + count, len(slots) : len(slots) + len(piece.slots)]
            own[:, :-count], own[:, -count:] = True, piece.sees
            sees[row : row + count, : piece.shared] = True
            slots += piece.slots
            row += count
        device = self._model.device
        mask = torch.where(torch.from_numpy(sees).to(device), 0.0, -torch.inf).to(self._model.dtype)
        index = torch.from_numpy(np.array(slots)).to(device)
        return Group(index, mask.repeat_interleave(self._heads_per_key, dim=0))


def _ancestry(parents: Sequence[int]) -> NDArray[np.bool_]:
    sees = np.eye(len(parents), dtype=bool)
    for child, parent in enumerate(parents):
        if parent >= 0:
            sees[child] |= sees[parent]
    return sees
