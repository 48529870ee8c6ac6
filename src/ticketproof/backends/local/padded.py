"""Plain padded batches, for architectures that cannot be packed."""

from collections.abc import Sequence

import torch
from transformers import GenerationConfig, LogitsProcessor, LogitsProcessorList, PreTrainedModel

from ticketproof.backends.local.generation import Generation


class _Steering(LogitsProcessor):
    """Lets each generation choose, then leaves `generate` only that token."""

    def __init__(self, generations: Sequence[Generation], eos: int) -> None:
        self._generations = generations
        self._eos = eos

    def __call__(self, input_ids: torch.Tensor, scores: torch.Tensor) -> torch.Tensor:
        chosen = []
        for generation, logits in zip(self._generations, scores.float().cpu().numpy(), strict=True):
            if not generation.finish_reason:
                generation.push_best(logits)
            chosen.append([self._eos if generation.finish_reason else generation.tokens[-1]])
        index = torch.tensor(chosen, device=scores.device)
        return torch.full_like(scores, -torch.inf).scatter(1, index, 0.0)


def decode_padded(model: PreTrainedModel, generations: Sequence[Generation]) -> None:
    eos = min(generations[0].vocabulary.eos)
    width = max(len(generation.prompt) for generation in generations)
    padded = [[-1] * (width - len(g.prompt)) + g.prompt for g in generations]
    tokens = torch.tensor(padded, device=model.device)
    model.generate(  # type: ignore[operator]
        tokens.where(tokens >= 0, eos),
        attention_mask=(tokens >= 0).long(),
        logits_processor=LogitsProcessorList([_Steering(generations, eos)]),
        generation_config=GenerationConfig(
            max_new_tokens=max(g.limit for g in generations), eos_token_id=eos, pad_token_id=eos
        ),
    )
