"""Which encoder, and which language's number words, suit a dev split."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from torch.nn.functional import one_hot

from ticketproof.fitting import ENGLISH, MULTILINGUAL
from ticketproof.fitting.encoders import Encode
from ticketproof.fitting.kernels import Shard
from ticketproof.fitting.numbers import number_language

_SAMPLE = 500
# English prose is about half stop words; other languages share a few short ones with it.
_SURELY_ENGLISH = 0.35
_SURELY_NOT = 0.2


def choose_encoder(
    texts: Sequence[str], columns: Sequence[Sequence[str]], encoders: Mapping[str, Encode]
) -> tuple[str, str]:
    """The encoder's name and the language's tag. Plain English loads no second encoder."""
    sample = texts[:_SAMPLE]
    words = re.findall(r"[^\W\d_]+", " ".join(sample).lower())
    english = sum(word in ENGLISH_STOP_WORDS for word in words) / max(1, len(words))
    if english >= _SURELY_ENGLISH:
        return ENGLISH, "en"
    codes = [np.unique(column[:_SAMPLE], return_inverse=True)[1] for column in columns]
    targets = torch.cat([one_hot(torch.from_numpy(each)) for each in codes], dim=1).float()

    def held_out_error(name: str) -> float:
        _, scores = Shard.fit(encoders[name](sample, False), targets)
        return float((scores.mean(2) - targets).square().sum())

    language = number_language(sample) if english < _SURELY_NOT else "en"
    return min(ENGLISH, MULTILINGUAL, key=held_out_error), language
