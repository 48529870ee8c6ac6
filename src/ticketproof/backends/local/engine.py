"""A loaded model, and the choice of how to decode with it."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ticketproof.answer import Answer
from ticketproof.backends.base import Request
from ticketproof.backends.local import attention
from ticketproof.backends.local.fast import decode_packed
from ticketproof.backends.local.generation import Generation
from ticketproof.backends.local.hardware import Hardware
from ticketproof.backends.local.head import Head
from ticketproof.backends.local.loading import load_model, load_tokenizer
from ticketproof.backends.local.packing import Packer
from ticketproof.backends.local.padded import decode_padded
from ticketproof.backends.local.reference import logits_along, step
from ticketproof.backends.local.sizes import sizes_for
from ticketproof.backends.local.speedups import accelerate
from ticketproof.decoding import State, Unconstrained, constrain
from ticketproof.decoding.mask import Logits
from ticketproof.decoding.vocabulary import common_length
from ticketproof.suite import Contract

Decoder = Callable[[tuple[int, ...], Sequence[Generation]], None]

# Not cuDNN's, which builds a graph for each new shape, and nearly every pass has one.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Engine:
    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self.chat, self.vocabulary = load_tokenizer(folder)
        self.model = load_model(folder, hardware)
        self.sizes = sizes_for(hardware.device)
        config = self.model.config.get_text_config()
        self.context: int | None = getattr(config, "max_position_embeddings", None)
        self.packer: Packer | None = None
        if attention.can_pack(self.model.config):
            self.model.set_attn_implementation(attention.NAME)
            accelerate(self.model.base_model)
            self.packer = Packer(self.model, self.sizes)
        self.head = Head(self.model.get_output_embeddings())
        self.first_state = lru_cache(16)(self._first_state)
        self._cache_of = lru_cache(1)(lambda prefix: step(self.model, list(prefix), None)[1])

    def start(self, request: Request) -> Generation:
        prompt = self.chat.encode(request)
        room = self.context - len(prompt) if self.context else request.token_limit
        state = self.first_state(request.contract)
        generation = Generation(prompt, state, min(room, request.token_limit), self.vocabulary)
        if room < 1:
            generation.fail(
                f"the prompt and ticket take {len(prompt):,} tokens, "
                f"and the model's context holds {self.context:,}"
            )
        return generation

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request], decode: Decoder | None = None) -> list[Answer]:
        generations = [self.start(request) for request in requests]
        for system in dict.fromkeys(request.system for request in requests):
            pairs = zip(requests, generations, strict=True)
            waiting = [g for r, g in pairs if r.system == system and not g.finish_reason]
            prefix = self.chat.shared_prefix(system)
            for wave in self._waves(waiting, len(prefix)):
                with sdpa_kernel(_ATTENTION_KERNELS):
                    self._within_memory(decode or self._decode, prefix, wave)
        return [generation.answer() for generation in generations]

    def replay(self, request: Request, tokens: list[int]) -> Logits:
        """The reference path's logits along an answer. It shares nothing with the packer."""
        prompt, prefix = self.chat.encode(request), self.chat.shared_prefix(request.system)
        if self.packer and common_length(prefix, prompt[:-1]) == len(prefix):
            return logits_along(self.model, prompt[len(prefix) :], tokens, self._cache_of(prefix))
        return logits_along(self.model, prompt, tokens, None)

    def _decode(self, prefix: tuple[int, ...], wave: Sequence[Generation]) -> None:
        if self.packer:
            decode_packed(self.packer, self.head, prefix, wave, self.sizes.spare_tokens)
        else:
            decode_padded(self.model, wave)

    def _waves(self, generations: list[Generation], shared: int) -> Iterator[list[Generation]]:
        """Tickets of like length, as many as fit in memory together."""
        wave: list[Generation] = []
        tokens = 0
        for generation in sorted(generations, key=lambda g: len(g.prompt)):
            own = len(generation.prompt) + generation.limit
            tokens = tokens + own - shared if self.packer else own * (len(wave) + 1)
            mostly_padding = (
                not self.packer and wave and own > 2 * (len(wave[0].prompt) + wave[0].limit)
            )
            if wave and (tokens > self.sizes.wave_tokens or mostly_padding):
                yield wave
                wave, tokens = [], own
            wave.append(generation)
        if wave:
            yield wave

    def _first_state(self, contract: Contract | None) -> State:
        if contract is None:
            return Unconstrained(self.vocabulary.size)
        return constrain(contract, self.vocabulary)

    def _within_memory(
        self, decode: Decoder, prefix: tuple[int, ...], wave: Sequence[Generation]
    ) -> None:
        """Decode a wave, in halves if the device runs out of memory."""
        starts = [generation.state for generation in wave]
        try:
            return decode(prefix, wave)
        except RuntimeError as error:  # retry outside the handler, which holds the tensors
            # Only CUDA has a class for it.
            if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):
                raise
        if self.packer:
            self.packer.release()
        for generation, state in zip(wave, starts, strict=True):
            generation.restart(state)
        if len(wave) == 1:
            return wave[0].fail(f"the device ran out of memory on {len(wave[0].prompt):,} tokens")
        self._within_memory(decode, prefix, wave[: len(wave) // 2])
        self._within_memory(decode, prefix, wave[len(wave) // 2 :])
