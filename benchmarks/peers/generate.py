"""transformers' `generate`, the one peer that also runs on a GPU."""

import json

from helpers.oracle import Guidance
from transformers import AutoTokenizer, GenerationConfig

from ticketproof.backends.local.loading import load_model


class Generate:
    """On padded batches of like length."""

    def __init__(self, backend):
        self.model = load_model(backend.files.folder, backend.hardware)
        self.tokenizer = AutoTokenizer.from_pretrained(backend.files.folder, padding_side="left")
        self._engine = backend.engine
        self._eos = sorted(backend.engine.vocabulary.eos)

    def answer(self, requests, batch_size, make_processors):
        encoded = list(map(self._engine.chat.encode, requests))
        order = sorted(range(len(encoded)), key=lambda n: len(encoded[n]))
        prompts = [encoded[n] for n in order]
        settings = GenerationConfig(
            max_new_tokens=requests[0].token_limit,
            eos_token_id=self._eos,
            pad_token_id=self._eos[0],
        )
        texts = []
        for start in range(0, len(prompts), batch_size):
            batch = {"input_ids": prompts[start : start + batch_size]}
            batch = self.tokenizer.pad(batch, return_tensors="pt").to(self.model.device)
            output = self.model.generate(
                **batch, generation_config=settings, logits_processor=make_processors()
            )
            answers = output[:, batch["input_ids"].shape[1] :]
            texts += self.tokenizer.batch_decode(answers, skip_special_tokens=True)
        return [text for _, text in sorted(zip(order, texts, strict=True))]

    def xgrammar(self, schema):
        import xgrammar
        from xgrammar.contrib.hf import LogitsProcessor

        vocabulary = xgrammar.TokenizerInfo.from_huggingface(
            self.tokenizer, vocab_size=self.model.config.vocab_size, stop_token_ids=self._eos
        )
        grammar = xgrammar.GrammarCompiler(vocabulary).compile_json_schema(
            json.dumps(schema), any_whitespace=False, separators=(",", ":")
        )
        return lambda: [LogitsProcessor(grammar)]

    def llguidance(self, schema):
        from llguidance import LLMatcher
        from llguidance.hf import from_tokenizer

        tokenizer = from_tokenizer(self.tokenizer, self.model.config.vocab_size, self._eos)
        grammar = LLMatcher.grammar_from_json_schema(schema, {"whitespace_flexible": False})
        matcher = LLMatcher(tokenizer, grammar, log_level=0)
        return lambda: [Guidance(matcher)]
