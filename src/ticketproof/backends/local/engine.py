"""A loaded model, and the choice of how to decode with it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from ticketproof.answer import Answer
from ticketproof.backends.base import Request
from ticketproof.backends.local.fast import decode_packed
from ticketproof.backends.local.generation import Generation
from ticketproof.backends.local.hardware import Hardware
from ticketproof.backends.local.head import Head
from ticketproof.backends.local.loading import load_model, load_tokenizer, loading
from ticketproof.backends.local.packing import Packer
from ticketproof.backends.local.padded import decode_padded
from ticketproof.backends.local.probe import Probe, unscaled_length
from ticketproof.backends.local.reference import logits_along, step
from ticketproof.backends.local.sizes import sizes_for
from ticketproof.backends.local.speedups import accelerate
from ticketproof.backends.local.ties import ROUNDING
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
        with loading(folder):
            probe = Probe(self.model, self.vocabulary)
        self.reach = probe.reach  # tokens; a longer prompt and answer are not packed
        if self.reach and not self._pack(probe, ROUNDING[hardware.dtype].margin):
            del self.model  # some of its modules were replaced
            self.model, self.reach = load_model(folder, hardware), 0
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
            packed = [generation for generation in waiting if self.packs(generation)]
            padded = [generation for generation in waiting if not self.packs(generation)]
            with sdpa_kernel(_ATTENTION_KERNELS):
                if self.packer:
                    with self.packer.attending():
                        for wave in self._packed_waves(packed, len(prefix)):
                            self._within_memory(decode or self._decode, prefix, wave)
                for wave in self._padded_waves(padded):
                    self._within_memory(decode or self._decode, prefix, wave)
        return [generation.answer() for generation in generations]

    def packs(self, generation: Generation) -> bool:
        return generation.longest <= self.reach

    def replay(self, request: Request, tokens: list[int]) -> Logits:
        """The reference path's logits along an answer. It shares nothing with the packer."""
        prompt, prefix = self.chat.encode(request), self.chat.shared_prefix(request.system)
        within_reach = len(prompt) + len(tokens) < self.reach
        if within_reach and common_length(prefix, prompt[:-1]) == len(prefix):
            return logits_along(self.model, prompt[len(prefix) :], tokens, self._cache_of(prefix))
        return logits_along(self.model, prompt, tokens, None)

    def _pack(self, probe: Probe, margin: float) -> bool:
        """Take the fast path, if it gives this model's own logits."""
        with suppress(Exception):  # an architecture that it does not suit may raise anything
            accelerate(self.model.get_decoder())
            packer, head = Packer(self.model, self.sizes), Head(self.model)
            if probe.agrees(packer, head, margin):
                self.packer, self.head = packer, head
        return self.packer is not None

    def _decode(self, prefix: tuple[int, ...], wave: Sequence[Generation]) -> None:
        if self.packer and self.packs(wave[0]):
            decode_packed(self.packer, self.head, prefix, wave, self.sizes.spare_tokens)
        else:
            decode_padded(self.model, wave)

    def _packed_waves(
        self, generations: list[Generation], shared: int
    ) -> Iterator[list[Generation]]:
        """Tickets of like length, as many as fit in memory together."""
        wave: list[Generation] = []
        tokens = 0
        for generation in sorted(generations, key=lambda g: g.longest):
            tokens += generation.longest - shared
            if wave and tokens > self.sizes.wave_tokens:
                yield wave
                wave, tokens = [], generation.longest - shared
            wave.append(generation)
        if wave:
            yield wave

    def _padded_waves(self, generations: list[Generation]) -> Iterator[list[Generation]]:
        """The same for rows of one width, which must not be mostly padding."""
        wave: list[Generation] = []
        unscaled = unscaled_length(self.model)
        for generation in sorted(generations, key=lambda g: g.longest):
            width = generation.longest
            full = width * (len(wave) + 1) > self.sizes.wave_tokens
            if wave and (full or width > min(2 * wave[0].longest, unscaled)):
                yield wave
                wave = []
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
