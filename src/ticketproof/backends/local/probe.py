"""Whether a model can be packed, decided by comparing it with its own forward pass."""

import math
from typing import Any

import numpy as np
import torch
from transformers import PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ticketproof.backends.local.head import Head
from ticketproof.backends.local.packing import Packer, Span
from ticketproof.decoding import Vocabulary

_TEXT = "The parcel that I ordered last week has not come, and I was charged twice for it. " * 2
_SHARED, _LENGTH, _READ = 4, 12, 3  # tokens of each of two tickets
_COLUMNS = np.arange(1024)


class Probe:
    """What the model makes of two short tickets, before anything in it is replaced."""

    @torch.inference_mode()
    def __init__(self, model: PreTrainedModel, vocabulary: Vocabulary) -> None:
        tokens = list(vocabulary.encode(_TEXT))
        self._tickets = [tokens[:_LENGTH], tokens[:_SHARED] + tokens[_SHARED - _LENGTH :]]
        self._columns = _COLUMNS[: vocabulary.size]
        output = model(torch.tensor(self._tickets, device=model.device), use_cache=True)
        self._logits = output.logits[:, -_READ:].flatten(0, 1).float().cpu().numpy()
        layers = getattr(getattr(output, "cache", None), "layers", [None])
        # A state-space or convolutional layer would carry one ticket's state into the next.
        plain = {type(layer) for layer in layers} <= {DynamicLayer, DynamicSlidingWindowLayer}
        windows = [getattr(layer, "sliding_window", math.inf) for layer in layers]
        # The longest sequence that can be packed: within it, no token is out of any window.
        self.reach = min(*windows, unscaled_length(model))
        if not (plain and model.is_backend_compatible() and self.reach >= _LENGTH):
            self.reach = 0

    @torch.inference_mode()
    def agrees(self, packer: Packer, head: Head, margin: float) -> bool:
        """Whether both tickets, side by side and in two passes, get the model's own logits."""
        with packer.attending():
            packer.begin(tuple(self._tickets[0][:_SHARED]))
            pairs = [(packer.context(ticket), ticket) for ticket in self._tickets]
            packer.run([Span(context, ticket[len(context) : -_READ]) for context, ticket in pairs])
            hidden = packer.run([Span(c, ticket[-_READ:], range(_READ)) for c, ticket in pairs])
        logits = np.stack(head.logits(hidden, [self._columns] * len(hidden)))
        error = logits - self._logits[:, self._columns]
        return bool(np.sqrt(np.mean(error**2)) <= margin / 2)


def unscaled_length(model: PreTrainedModel) -> float:
    """Past this, LongRoPE moves every position of a batch to suit its longest sequence."""
    rope: Any = getattr(model.config.get_text_config(), "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return int(rope["original_max_position_embeddings"])
    return math.inf
