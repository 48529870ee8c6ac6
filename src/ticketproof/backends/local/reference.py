"""The plain way to decode: one ticket, one token at a time. Faster ways are tested against it."""

from copy import deepcopy

import torch
from transformers import Cache, PreTrainedModel

from ticketproof.backends.local.generation import Generation
from ticketproof.decoding.mask import Logits


def decode_one(model: PreTrainedModel, generation: Generation) -> None:
    unseen, cache = generation.prompt, None
    while not generation.finish_reason:
        logits, cache = step(model, unseen, cache)
        generation.push_best(logits)
        unseen = generation.tokens[-1:]


@torch.inference_mode()
def step(model: PreTrainedModel, unseen: list[int], cache: Cache | None) -> tuple[Logits, Cache]:
    tokens = torch.tensor([unseen], device=model.device)
    output = model(tokens, cache=cache, use_cache=True, logits_to_keep=1)
    return output.logits[0, -1].float().cpu().numpy(), output.cache


@torch.inference_mode()
def logits_along(
    model: PreTrainedModel, unseen: list[int], tokens: list[int], cache: Cache | None
) -> Logits:
    """The logits before each of `tokens`, and after the last: [len(tokens) + 1, vocabulary]."""
    count = len(tokens) + 1
    sequence = torch.tensor([unseen + tokens], device=model.device)
    logits: torch.Tensor = model(sequence, cache=deepcopy(cache), logits_to_keep=count).logits
    return logits[0, -count:].float().cpu().numpy()
