"""Attention for a packed pass: over the shared prompt at once, and over each ticket's own tokens.

The two parts are joined by their log-sum-exps. The prompt's keys are thus never copied or masked,
and no ticket's queries meet another's keys.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

from ticketproof.backends.local.kernels import PackedLinear

NAME = "ticketproof"
_MOST_PAIRS = 1 << 22  # of a query and a key, in one call
_FLASH = "_scaled_dot_product_flash_attention_for_cpu"  # the public name hides the log-sum-exp


@dataclass(frozen=True)
class Piece:
    """Consecutive tokens of a pass, all of one ticket."""

    slots: Sequence[int]  # of the keys that they may see beside the shared ones
    sees: NDArray[np.bool_]  # [token, slot]


@dataclass(frozen=True)
class Group:
    """Pieces of like size, padded to attend in one call."""

    queries: Tensor  # [piece, key head, token]: rows of the pass's queries
    slots: Tensor  # [piece, key]
    mask: Tensor  # [piece, 1, token * heads per key head, key], additive


class PackedPrompt:
    """One layer's shared keys and values as oneDNN's weights, which is up to twice as quick.

    A last, empty key stands for all of a ticket's own, and takes their log-sum-exp as its score.
    """

    def __init__(self, memory: Tensor, scale: float) -> None:
        keys, values = torch.cat([memory, torch.zeros_like(memory[:1])]).permute(1, 2, 0, 3)
        self._keys = [PackedLinear(head * scale, None) for head in keys]
        self._values = [PackedLinear(head.T.contiguous(), None) for head in values]

    def join(self, queries: Tensor, own: Tensor, weights: Tensor) -> None:
        """Make `own` the attention over all keys. Each argument is [key head, row, ...]."""
        for head, (keys, values) in enumerate(zip(self._keys, self._values, strict=True)):
            scores = keys.forward(queries[head])
            scores[:, -1] = weights[head]
            shares = torch.softmax(scores, 1, out=scores)
            torch.addcmul(values.forward(shares), own[head], shares[:, -1:], out=own[head])


@dataclass(frozen=True)
class Pack:
    memory: Sequence[Tensor]  # for each layer: [slot, 2, key head, head size], keys and values
    first_slot: int  # where this pass's keys and values go
    shared: int  # the first slots, which every token sees
    groups: list[Group]
    order: Tensor  # [key head, token]: where each query is among the groups' outputs
    prompts: dict[int, PackedPrompt] | None = None  # by layer; None where they would not pay

    @classmethod
    def of(
        cls,
        memory: Sequence[Tensor],
        first_slot: int,
        shared: int,
        pieces: Sequence[Piece],
        heads: int,
        spare_pairs: int,
    ) -> Self:
        like, starts = memory[0], np.cumsum([0, *(len(piece.sees) for piece in pieces)])
        rows = np.arange(like.shape[2] * starts[-1]).reshape(like.shape[2], -1)
        order, groups, done = np.empty_like(rows), [], 0
        for members in _alike(pieces, spare_pairs):
            tokens, keys = np.max([pieces[member].sees.shape for member in members], axis=0)
            queries = np.zeros((len(members), len(rows), tokens), np.int64)
            places = done + np.arange(queries.size).reshape(queries.shape)
            slots = np.zeros((len(members), keys), np.int64)
            sees = np.zeros((len(members), 1, tokens, keys), bool)
            for n, member in enumerate(members):
                piece, own = pieces[member], slice(starts[member], starts[member + 1])
                count, width = piece.sees.shape
                queries[n, :, :count], order[:, own] = rows[:, own], places[n, :, :count]
                slots[n, :width], sees[n, 0, :count, :width] = piece.slots, piece.sees
                sees[n, 0, count:, 0] = True  # padding, which is dropped
            index, keyed, mask = (
                torch.from_numpy(x).to(like.device) for x in (queries, slots, sees)
            )
            mask = torch.where(mask, 0.0, -torch.inf).to(like.dtype)
            groups.append(Group(index, keyed, mask.repeat_interleave(heads // len(rows), dim=2)))
            done += queries.size
        return cls(memory, first_slot, shared, groups, torch.from_numpy(order).to(like.device))


def _alike(pieces: Sequence[Piece], spare_pairs: int) -> Iterator[list[int]]:
    """Each group costs a call, and its padding costs products."""
    members: list[int] = []
    real = widest = 0
    for index in sorted(range(len(pieces)), key=lambda index: pieces[index].sees.shape):
        tokens, keys = pieces[index].sees.shape
        real, widest = real + tokens * keys, max(widest, keys)
        if members and (len(members) + 1) * tokens * widest > min(
            1.25 * real + spare_pairs, _MOST_PAIRS
        ):
            yield members
            members, real, widest = [], tokens * keys, keys
        members.append(index)
    yield members


def _attend(
    module: Any,
    query: Tensor,  # [1, head, token, head size]
    key: Tensor,  # [1, key head, token, head size]
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    pack: Pack,
    scaling: float | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    _batch, key_heads, tokens, size = key.shape
    memory, scale = pack.memory[layer := module.layer_idx], scaling or size**-0.5
    new = memory[pack.first_slot : pack.first_slot + tokens]
    torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1, out=new)

    # Heads that share a key head become extra query rows, so keys are never repeated.
    rows = query[0].unflatten(0, (key_heads, -1)).transpose(1, 2).reshape(key_heads * tokens, -1)
    outputs, weights = [], []
    for group in pack.groups:
        own = _take(rows, group.queries).view(len(group.slots), key_heads, -1, size)
        output, weight = _part(own, _take(memory, group.slots), group.mask, scale, softcap)
        outputs.append(output.reshape(-1, rows.shape[1]))
        weights.append(weight.reshape(-1, rows.shape[1] // size))
    output = _take(torch.cat(outputs), pack.order).view(1, key_heads, -1, size)
    weight = _take(torch.cat(weights), pack.order).view(output.shape[:-1])
    queries, prompt = rows.view_as(output), memory[: pack.shared]
    if pack.prompts is not None and not softcap:
        if layer not in pack.prompts:
            pack.prompts[layer] = PackedPrompt(prompt, scale)
        pack.prompts[layer].join(queries[0], output[0], weight[0])
    elif pack.shared:
        common, its_weight = _part(queries, prompt[None], None, scale, softcap)
        output.lerp_(common, (its_weight - weight).sigmoid_()[..., None].to(output.dtype))
    return output.view(key_heads, tokens, -1).transpose(0, 1).reshape(1, tokens, -1, size), None


def _take(table: Tensor, index: Tensor) -> Tensor:
    return table.index_select(0, index.view(-1)).view(*index.shape, *table.shape[1:])


def _part(
    queries: Tensor,  # [piece, key head, row, head size]
    memory: Tensor,  # [piece, key, 2, key head, head size]
    mask: Tensor | None,
    scale: float,
    softcap: float | None,
) -> tuple[Tensor, Tensor]:
    """Attention over some of the keys, and the log-sum-exp of its scores."""
    keys, values = memory.permute(2, 0, 3, 1, 4)
    if queries.is_cpu and not softcap and (flash := getattr(torch.ops.aten, _FLASH, None)):
        output, weight = flash(queries, keys, values, attn_mask=mask, scale=scale)
        return output, weight
    keys, values, outputs, weights = keys.float().mT * scale, values.float(), [], []
    step = max(1, 4 * _MOST_PAIRS // (len(memory) * memory.shape[1]))
    for start in range(0, queries.shape[2], step):
        scores = queries[:, :, start : start + step].float() @ keys
        if softcap:
            scores.div_(softcap).tanh_().mul_(softcap)
        if mask is not None:
            scores += mask[:, :, start : start + step]
        top = scores.amax(-1, keepdim=True)
        total = scores.sub_(top).exp_().sum(-1, keepdim=True)
        outputs.append((scores @ values).div_(total))
        weights.append(total.log_().add_(top)[..., 0])
    return torch.cat(outputs, 2).to(queries.dtype), torch.cat(weights, 2)


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
