"""Reading a model's folder. None of its code runs."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoTokenizer,
    GenerationConfig,
    PreTrainedModel,
)
from transformers.utils import logging

from ticketproof.backends.local.chat import Chat
from ticketproof.backends.local.hardware import Hardware
from ticketproof.decoding import Vocabulary
from ticketproof.errors import TicketproofError
from ticketproof.text import first_line


def load_tokenizer(folder: Path) -> tuple[Chat, Vocabulary]:
    with loading(folder):
        tokenizer: Any = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False).get_text_config()
        eos = {tokenizer.eos_token_id}
        for path in (folder / "config.json", folder / "generation_config.json"):
            ids = json.loads(path.read_bytes()).get("eos_token_id") if path.exists() else None
            eos.update(ids if isinstance(ids, list) else [ids])
    if not (known := sorted(eos - {None})):
        raise TicketproofError(f"{folder}: the model names no EOS token")
    return Chat(tokenizer), Vocabulary(
        tokenizer.backend_tokenizer.to_str(), known, config.vocab_size
    )


def load_model(folder: Path, hardware: Hardware) -> PreTrainedModel:
    with loading(folder):
        loaded: Any = AutoModelForCausalLM.from_pretrained(
            folder,
            dtype=getattr(torch, hardware.dtype),
            trust_remote_code=False,
            use_safetensors=True,
            use_kernels=False,  # they are code from the hub
            output_loading_info=True,
        )
        model, report = loaded
        if missing := report["missing_keys"]:  # transformers would fill them at random
            raise ValueError(f"its weights lack {min(missing)}")
        # The model's own settings may switch on sampling or a repetition penalty.
        model.generation_config = GenerationConfig()
        ready: PreTrainedModel = model.to(hardware.device).eval().requires_grad_(False)
    return ready


@contextmanager
def loading(folder: Path) -> Iterator[None]:
    hook = logging.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    except Exception as error:  # transformers, tokenizers, safetensors and torch each have theirs
        cause = first_line(error)
        raise TicketproofError(f"cannot load the model in {folder}: {cause}") from None
    finally:
        logging.set_tqdm_hook(hook)
