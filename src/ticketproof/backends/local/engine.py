"""A loaded model, and the choice of how to decode with it."""

import math
import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, filterfalse, takewhile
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
from ticketproof.backends.local.hardware import Hardware, sizes_for, wave_bytes
from ticketproof.backends.local.head import Head
from ticketproof.backends.local.kernels import accelerate, prefers_mkl
from ticketproof.backends.local.loading import load_model, load_tokenizer, loading
from ticketproof.backends.local.packing import Packer, Span, token_bytes
from ticketproof.backends.local.ranking import Ranker
from ticketproof.backends.local.ties import ROUNDING
from ticketproof.decoding import State, Unconstrained, Vocabulary, constrain
from ticketproof.decoding.mask import Logits, choose
from ticketproof.decoding.vocabulary import common_length
from ticketproof.suite import Contract
from ticketproof.text import encodable

Decoder = Callable[[Sequence[Generation]], None]

# Not cuDNN's, which builds a graph for each new shape, and nearly every pass has one.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]

_CLOSE = 3e-4  # logits; some thirty times what the shape of a pass does to one in float32

_TEXT = "The parcel that I ordered last week has not come, and I was charged twice for it. " * 2
_SHARED, _LENGTH, _READ = 4, 12, 3  # tokens of each of two tickets
_COLUMNS = np.arange(1024)


class Engine:
    def __init__(self, folder: Path, hardware: Hardware) -> None:
        self.chat, self.vocabulary = load_tokenizer(folder)
        self.model = load_model(folder, hardware)
        self.sizes = sizes_for(hardware.device)
        if prefers_mkl(next(self.model.parameters())):  # it packs the weights anew for each pass
            self.sizes = replace(self.sizes, pass_tokens=2 * self.sizes.pass_tokens)
        config = self.model.config.get_text_config()
        self.context: int | None = getattr(config, "max_position_embeddings", None)
        self.packer: Packer | None = None
        weights = sum(weight.nbytes for weight in self.model.parameters())
        self.wave_tokens = wave_bytes(hardware.device, weights) // token_bytes(self.model)
        # In half precision, the shape of a pass moves answers, so nothing may change that shape.
        self._takes_shortcuts = hardware.dtype == "float32"
        self._saved = 0.0  # seconds
        self._recent: deque[list[int]] = deque(maxlen=64)  # answers, to guess the next ones from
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

    def prepare(self, sample: Request) -> None:
        self.first_state(sample.contract)
        if self.packer:
            with torch.inference_mode(), self.packer.attending():
                self.packer.begin(self._prefix(sample.common))
            if not sample.contract:
                self.head.prepare()

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        """Each answer's time includes what another mode has already done for it."""
        started, self._saved = time.perf_counter(), 0.0
        generations = [self.start(request) for request in requests]
        groups = defaultdict(list)
        for request, generation in zip(requests, generations, strict=True):
            if not generation.finish_reason:
                generation.draft = self._draft(request, generation)
                groups[request.common].append(generation)
        with sdpa_kernel(_ATTENTION_KERNELS):
            for common, group in groups.items():
                if packed := list(filter(self.packs, group)):
                    self._answer_packed(common, packed)
                for wave in self._padded_waves(list(filterfalse(self.packs, group))):
                    self._within_memory(partial(self._decode, common), wave)
        answers = [generation.answer() for generation in generations]
        seconds = time.perf_counter() - started + self._saved
        return [replace(answer, seconds=seconds / len(answers)) for answer in answers]

    def shortfall(self, request: Request, answer: Answer) -> float:
        """The most that a token of `answer` lies below the best permitted one, in logits.

        It is infinite if decoding could not have given this answer at all.
        """
        vocabulary, generation = self.vocabulary, self.start(request)
        tokens = list(answer.token_ids or vocabulary.encode(answer.raw))
        is_possible = len(tokens) <= generation.limit and max(tokens, default=0) < vocabulary.size
        if generation.error or not is_possible:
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

    def forget(self) -> None:
        """Drop all that earlier tickets left to save the next ones time."""
        self._recent.clear()
        if self.packer:
            self.packer.forget()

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
            packer, head = Packer(self.model, self.sizes), Head(self.model, self.sizes.head_rows)
            if probe.agrees(packer, head, margin):
                self.packer, self.head = packer, head
        return self.packer is not None

    def _draft(self, request: Request, generation: Generation) -> list[int]:
        draft, vocabulary = request.draft, self.vocabulary
        if not (draft and self._takes_shortcuts and self.packs(generation)) or request.ranked:
            return []
        tokens = (draft.token_ids or vocabulary.encode(encodable(draft.raw)))[: generation.limit]
        return [*takewhile(range(vocabulary.size).__contains__, tokens), min(vocabulary.eos)]

    def _prefix(self, common: Request) -> tuple[int, ...]:
        prefix = self.chat.shared_prefix(common)
        return prefix if len(prefix) < min(self.reach, self.context or math.inf) else ()

    def _answer_packed(self, common: Request, generations: list[Generation]) -> None:
        """In waves of like length. Tickets that another mode left in memory go first."""
        packer, shared = self.packer, len(self._prefix(common))
        assert packer
        held = {g for g in generations if self._takes_shortcuts and packer.holds(g.prompt)}
        waiting = deque(sorted(generations, key=lambda g: (g not in held, g.longest)))
        if not held:
            packer.forget()
        with packer.attending():
            while waiting:
                needs = (
                    0 if g in held else len(g.prompt) - shared + (len(g.draft) or g.limit // 2)
                    for g in waiting
                )
                room, totals = self.wave_tokens - packer.used, list(accumulate(needs))
                if totals[0] > max(0, room) and packer.used > shared:
                    packer.forget()
                    continue
                count = max(1, bisect_right(totals, max(0, room)))
                wave = [waiting.popleft() for _ in range(count)]
                self._within_memory(partial(self._decode, common), wave)

    def _decode(self, common: Request, wave: Sequence[Generation]) -> None:
        packer, prefix = self.packer if self.packs(wave[0]) else None, self._prefix(common)
        if packer:
            packer.begin(prefix)
        if common.ranked:
            self.ranker(common).decode(wave)
        elif packer:
            known, close = [prefix, *self._recent], _CLOSE * self._takes_shortcuts
            decode_packed(packer, self.head, known, wave, self.sizes.spare_tokens, close)
            self._recent += (g.prompt[-8:] + g.tokens for g in wave if self._takes_shortcuts)
        else:
            decode_padded(self.model, wave)
        self._saved += packer.seconds_saved if packer else 0

    def _padded_waves(self, generations: list[Generation]) -> Iterator[list[Generation]]:
        """Rows of one width that fit in memory, and are not mostly padding."""
        wave: list[Generation] = []
        unscaled = unscaled_length(self.model)
        for generation in sorted(generations, key=lambda g: g.longest):
            width = generation.longest
            full = width * (len(wave) + 1) > self.wave_tokens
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
        shared = common_length(wave[0].prompt, wave[-1].prompt) * self.packs(wave[0])
        tokens = shared + sum(len(g.prompt) - shared + g.limit // 2 for g in wave) // 2
        self.wave_tokens = min(self.wave_tokens, tokens)  # later waves start at what may fit
        for half in (wave[: len(wave) // 2], wave[len(wave) // 2 :]):
            self._within_memory(decode, half)
            if self.packer:
                self.packer.forget()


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
