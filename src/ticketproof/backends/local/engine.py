"""A loaded model, and the choice of how to decode with it."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import lru_cache, partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from transformers import PreTrainedModel
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from ticketproof.answer import Answer
from ticketproof.backends import Request
from ticketproof.backends.local.fast import decode_packed
from ticketproof.backends.local.generation import Generation, decode_padded, logits_along, step
from ticketproof.backends.local.hardware import Hardware, sizes_for
from ticketproof.backends.local.kernels import Head, accelerate
from ticketproof.backends.local.loading import load_model, load_tokenizer, loading
from ticketproof.backends.local.packing import Packer, Span
from ticketproof.backends.local.ranking import Ranker
from ticketproof.backends.local.ties import ROUNDING
from ticketproof.decoding import State, Unconstrained, Vocabulary, constrain
from ticketproof.decoding.mask import Logits, choose
from ticketproof.decoding.vocabulary import common_length
from ticketproof.suite import Contract

Decoder = Callable[[Sequence[Generation]], None]

# Not cuDNN's, which builds a graph for each new shape, and nearly every pass has one.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

_TEXT = "The parcel that I ordered last week has not come, and I was charged twice for it. " * 2
_SHARED, _LENGTH, _READ = 4, 12, 3  # tokens of each of two tickets
_COLUMNS = np.arange(1024)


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
        self.reach: float = probe.reach  # tokens; a longer prompt and answer are not packed
        if self.reach and not self._pack(probe, ROUNDING[hardware.dtype].margin):
            del self.model  # some of its modules were replaced
            self.model, self.reach = load_model(folder, hardware), 0
        self.first_state = lru_cache(16)(self._first_state)
        self.ranker = lru_cache(4)(partial(Ranker, self))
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
    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        generations = [self.start(request) for request in requests]
        groups = defaultdict(list)
        for request, generation in zip(requests, generations, strict=True):
            if not generation.finish_reason:
                groups[request.common].append(generation)
        with sdpa_kernel(_ATTENTION_KERNELS):
            for common, group in groups.items():
                prefix = self.chat.shared_prefix(common)
                decode = partial(
                    self.ranker(common).decode if common.ranked else self._decode, prefix
                )
                with self.packer.attending() if self.packer else nullcontext():
                    for wave in self._packed_waves(list(filter(self.packs, group)), len(prefix)):
                        self._within_memory(decode, wave)
                for wave in self._padded_waves(list(filterfalse(self.packs, group))):
                    self._within_memory(decode, wave)
        return [generation.answer() for generation in generations]

    def shortfall(self, request: Request, answer: Answer) -> float:
        """The most that a token of `answer` lies below the best permitted one, in logits.

        It is infinite if decoding could not have given this answer at all.
        """
        vocabulary, generation = self.vocabulary, self.start(request)
        tokens = list(answer.token_ids or vocabulary.encode(answer.raw))
        if generation.error or max(tokens, default=0) >= vocabulary.size:
            return math.inf
        if request.ranked:  # a score is a difference of two likelihoods, with twice their rounding
            return self.ranker(request.common).shortfall(generation, tuple(tokens)) / 2
        worst = 0.0
        for index, logits in enumerate(self._replay(request, tokens)):
            token = tokens[index] if index < len(tokens) else max(vocabulary.eos, key=logits.item)
            if generation.finish_reason or not generation.state.permits(token):
                break
            worst = max(worst, logits[choose(generation.state, logits)] - logits[token])
            generation.push(token)
        replayed = (vocabulary.decode(generation.tokens), generation.finish_reason)
        return float(worst) if replayed == (answer.raw, answer.finish_reason) else math.inf

    def packs(self, generation: Generation) -> bool:
        return generation.longest <= self.reach

    def _replay(self, request: Request, tokens: list[int]) -> Logits:
        """The reference path's logits along an answer. It shares nothing with the packer."""
        prompt, prefix = self.chat.encode(request), self.chat.shared_prefix(request.common)
        within_reach = len(prompt) + len(tokens) < self.reach
        if within_reach and common_length(prefix, prompt[:-1]) == len(prefix):
            return logits_along(self.model, prompt[len(prefix) :], tokens, self._cache_of(prefix))
        return logits_along(self.model, prompt, tokens, None)

    def _pack(self, probe: "Probe", margin: float) -> bool:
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

    def _within_memory(self, decode: Decoder, wave: Sequence[Generation]) -> None:
        """Decode a wave, in halves if the device runs out of memory."""
        starts = [generation.state for generation in wave]
        try:
            return decode(wave)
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
        self._within_memory(decode, wave[: len(wave) // 2])
        self._within_memory(decode, wave[len(wave) // 2 :])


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
