"""Suites to learn from, and an encoder that needs no download."""

import json
import random
from itertools import count

from helpers.tiny import tokenizer_json
from tokenizers import Tokenizer, processors

from ticketproof.answer import Answer
from ticketproof.backends import Identity
from ticketproof.backends.store import ModelFiles
from ticketproof.modes import open_mode
from ticketproof.settings import Settings
from ticketproof.suite import load_suite

TOPICS = {"billing": "invoice", "delivery": "parcel", "technical": "printer"}
TOPIC = {"topic": {"enum": list(TOPICS)}}
_FILLERS = ["hello", "please", "again", "today", "there", "thanks", "really", "now", "help"]


def save_encoder(folder):
    """Random weights still tell words apart, which is all that these suites need."""
    import torch
    from transformers import BertConfig, BertModel

    tokenizer = Tokenizer.from_str(tokenizer_json())
    tokenizer.post_processor = processors.TemplateProcessing(
        "<|im_start|> $A", special_tokens=[("<|im_start|>", 1)]
    )
    shape = {"hidden_size": 48, "intermediate_size": 48, "num_attention_heads": 2}
    torch.manual_seed(0)
    model = BertModel(
        BertConfig(vocab_size=tokenizer.get_vocab_size(), num_hidden_layers=2, **shape)
    )
    model.embeddings.position_embeddings.weight.data *= 0.1
    model.save_pretrained(folder)
    tokenizer.save(str(folder / "tokenizer.json"))
    return ModelFiles("tiny-encoder", folder, (), None)


def topic_rows(size, seed=0):
    fillers, topics = random.Random(seed), list(TOPICS) * size
    return [
        (
            f"it is about my {TOPICS[topic]} {' '.join(fillers.sample(_FILLERS, 4))}",
            {"topic": topic},
        )
        for topic in topics[:size]
    ]


class Oracle:
    """A language model that knows the answers in `replies`, and notes what it is asked."""

    def __init__(self, replies=None):
        self.replies, self.requests = replies, []

    def identity(self):
        assert self.replies, "no language model should be needed"
        return Identity("oracle", {})

    def batch_size(self):
        return 4

    def check(self, sample):
        return []

    def prepare(self, sample):
        pass

    def answer(self, requests):
        self.requests += requests
        replies = [self.replies(request.text) for request in requests]
        return [r if isinstance(r, Answer) else Answer(json.dumps(r), "eos") for r in replies]


class Workshop:
    def __init__(self, folder):
        self.folders = (folder / f"suite-{n}" for n in count())

    def suite(self, properties, dev, test=(), **keywords):
        (folder := next(self.folders)).mkdir()
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        (folder / "schema.json").write_text(json.dumps(schema | keywords))
        for split, rows in (("dev", dev), ("test", test)):
            lines = [{"id": n, "text": a, "expected": b} for n, (a, b) in enumerate(rows)]
            if lines:
                (folder / f"{split}.jsonl").write_text("\n".join(map(json.dumps, lines)))
        return load_suite(folder)


def ready(name, suite, backend=None, split="test", **settings):
    mode = open_mode(name, suite, backend or Oracle(), Settings(dtype="float32", **settings), split)
    mode.check()
    mode.prepare()
    return mode


def values(mode, rows):
    return [json.loads(answer.raw) for answer in mode.answer([text for text, _ in rows])]


def labels(rows):
    return [expected for _, expected in rows]
