"""Attention over many tickets packed into one sequence, plugged into transformers' own models."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.masking_utils import sdpa_mask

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
