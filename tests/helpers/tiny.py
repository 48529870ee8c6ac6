"""Tiny random-weight chat models, with a tokenizer trained on the spot."""

import json
from functools import cache
from pathlib import Path

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

FIXTURES = Path(__file__).parents[2] / "fixtures"
CONTROLS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
EOS = [0, 2]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


@cache
def tokenizer_json():
    lines = [
        line
        for path in sorted(FIXTURES.glob("*/dev.jsonl"))
        for line in path.open(encoding="utf-8")
    ]
    rows = [json.loads(line) for line in lines]
    texts = [row["text"] for row in rows]
    texts += [json.dumps(row["expected"], separators=(",", ":")) for row in rows]
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=1000, special_tokens=CONTROLS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator(texts, trainer)
    return tokenizer.to_str()


def save_model(folder, kind="llama", template=CHATML, seed=0, added=(), **overrides):
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

    tokenizer = PreTrainedTokenizerFast(
        tokenizer_object=Tokenizer.from_str(tokenizer_json()),
        eos_token="<|im_end|>",
        chat_template=template,
    )
    tokenizer.add_tokens(list(added))
    shape = {
        "vocab_size": len(tokenizer) + 24,  # more logits than tokens, as Qwen has
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 2048,
        "initializer_range": 0.3,  # large enough for answers to depend on the ticket
        "bos_token_id": 1,
        "eos_token_id": EOS,
        "pad_token_id": 0,
    }
    torch.manual_seed(seed)
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(kind, **shape | overrides))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
