"""Attention over many tickets packed into one sequence, plugged into transformers' own models."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention
from transformers import AttentionInterface, AttentionMaskInterface, PreTrainedConfig
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

NAME = "ticketproof"
_PLAIN_DECODERS = {"llama", "mistral", "qwen2", "qwen3"}


def can_pack(config: PreTrainedConfig) -> bool:
    """Whether every layer attends to the whole past, and positions mean the same in any pack."""
    if config.model_type not in _PLAIN_DECODERS:
        return False
    rescaled = config.rope_parameters["rope_type"] in ("dynamic", "longrope")
    return not rescaled and getattr(config, "sliding_window", None) is None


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
    pack: Pack | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if pack is None:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    _, key_heads, tokens, size = key.shape
    memory = pack.memory[module.layer_idx]
    new = memory[pack.first_slot : pack.first_slot + tokens]
    torch.stack([key[0].transpose(0, 1), value[0].transpose(0, 1)], dim=1, out=new)

    # Heads that share a key head become extra query rows, so keys are never repeated.
    rows = query.unflatten(1, (key_heads, -1)).transpose(2, 3).flatten(2, 3)
    queries = rows.split([len(group.mask) for group in pack.groups], dim=2)
    outputs = []
    for group, own in zip(pack.groups, queries, strict=True):
        keys, values = memory.index_select(0, group.slots).permute(1, 2, 0, 3).split(1)
        outputs.append(
            scaled_dot_product_attention(own, keys, values, group.mask, scale=options["scaling"])
        )
    joined = torch.cat(
        [o[0].unflatten(1, (-1, module.num_key_value_groups)).transpose(0, 1) for o in outputs]
    )
    return joined.reshape(1, tokens, -1, size), None


AttentionInterface.register(NAME, _attend)
AttentionMaskInterface.register(NAME, sdpa_mask)
