"""Sentence encoders: a few vectors for a text and, on request, one for each of its words."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import torch
from tokenizers import Encoding, Tokenizer
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel

from ticketproof.backends.local.hardware import Hardware, sizes_for
from ticketproof.backends.local.kernels import accelerate
from ticketproof.backends.local.loading import loading
from ticketproof.backends.store import obtain
from ticketproof.modes.fitted.words import Span, word_spans

WINDOW_TOKENS = 256  # a longer text is read in windows
_TEXTS_AT_ONCE = 2048


@dataclass(frozen=True)
class Encoded:
    text: str
    views: Tensor  # [2, width]: the means of a middle layer, nearer the wording, and of the last
    words: list[Span]  # empty unless asked for
    states: Tensor  # [word, 2 * width]


Encode = Callable[[Sequence[str], bool], list[Encoded]]
Encoders = Callable[[str], Encode]  # by name


class Encoder:
    def __init__(self, name: str, hardware: Hardware) -> None:
        folder = obtain(name).folder
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(WINDOW_TOKENS)
        self.tokenizer.encode_special_tokens = True  # a typed "</s>" stays text
        with loading(folder):
            model = AutoModel.from_pretrained(
                folder, dtype=getattr(torch, hardware.dtype), use_kernels=False
            )
        self.model = model.to(hardware.device).eval()
        accelerate(self.model)
        self._batch_tokens = sizes_for(hardware.device).encoder_tokens

    def encode(self, texts: Sequence[str], with_words: bool) -> list[Encoded]:
        return [
            encoded
            for start in range(0, len(texts), _TEXTS_AT_ONCE)
            for encoded in self._encode(texts[start : start + _TEXTS_AT_ONCE], with_words)
        ]

    def _encode(self, texts: Sequence[str], with_words: bool) -> Iterator[Encoded]:
        cut = [[first, *first.overflowing] for first in self.tokenizer.encode_batch(texts)]
        ids = [window.ids for windows in cut for window in windows]
        outputs = {
            index: states.half() if with_words else states.sum(0, keepdim=True)
            for index, states in self._token_states(ids)
        }
        in_order = (outputs[index] for index in range(len(ids)))
        for text, windows in zip(texts, cut, strict=True):
            states = torch.cat(list(islice(in_order, len(windows)))).float()
            words = word_spans(text) if with_words else []
            views = normalize(states.sum(0), dim=1)
            yield Encoded(text, views, words, _word_states(states, windows, words))

    @torch.no_grad()
    def _token_states(self, ids: list[list[int]]) -> Iterator[tuple[int, Tensor]]:
        """Each window's index and its states, [token, 2, width]. Like lengths share a batch."""
        order = sorted(range(len(ids)), key=lambda index: len(ids[index]))
        while order:
            batch = [order.pop()]
            while order and (len(batch) + 1) * len(ids[batch[0]]) <= self._batch_tokens:
                batch.append(order.pop())
            rows = [torch.tensor(ids[index]) for index in batch]
            tokens = pad_sequence(rows, batch_first=True, padding_value=-1).to(self.model.device)
            layers = self.model(
                tokens.where(tokens >= 0, self.model.config.pad_token_id),
                attention_mask=tokens >= 0,
                output_hidden_states=True,
            ).hidden_states
            states = torch.stack([layers[2 * len(layers) // 3], layers[-1]], dim=2).cpu().float()
            for index, row in zip(batch, states, strict=True):
                yield index, row[: len(ids[index])]


def _word_states(states: Tensor, windows: list[Encoding], words: list[Span]) -> Tensor:
    """The direction of the tokens that overlap each word."""
    if not words:
        return torch.empty(0, states[0].numel(), dtype=torch.half)
    starts, ends = torch.tensor([offset for window in windows for offset in window.offsets]).T
    real = ends > starts
    totals = torch.cat([0 * states[:1], states[real]]).cumsum(0)
    word_starts, word_ends = torch.tensor(words).T.contiguous()
    first = torch.searchsorted(ends[real], word_starts, right=True)
    after = torch.searchsorted(starts[real], word_ends)
    return normalize(totals[after] - totals[first], dim=2).flatten(1).half()
