"""Plain llguidance under transformers' `generate`. It shares no code with ticketproof."""

import llguidance.hf
import torch
from llguidance import LLMatcher
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig


class Guidance:
    """A logits processor with one matcher for each row, none of them ever rolled back."""

    def __init__(self, matcher):
        self._fresh, self._matchers = matcher, None

    def __call__(self, input_ids, scores):
        if self._matchers is None:
            self._matchers = [self._fresh.deep_copy() for _ in input_ids]
        else:
            for matcher, token in zip(self._matchers, input_ids[:, -1].tolist(), strict=True):
                if not matcher.is_stopped():
                    matcher.consume_token(token)
        allowed = bytearray().join(matcher.compute_logit_bias() for matcher in self._matchers)
        allowed = torch.frombuffer(allowed, dtype=torch.uint8).view(scores.shape)
        return scores.masked_fill(allowed.to(scores.device) == 0, -torch.inf)


class Oracle:
    def __init__(self, folder):
        self.tokenizer = AutoTokenizer.from_pretrained(folder, padding_side="left")
        self.model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        self._vocabulary = llguidance.hf.from_tokenizer(
            self.tokenizer, self.model.config.vocab_size
        )

    def answer(self, system, texts, schema, limit):
        """Each answer's tokens, without EOS."""
        chats = [
            [{"role": "system", "content": system}, {"role": "user", "content": text}]
            for text in texts
        ]
        batch = self.tokenizer.apply_chat_template(
            chats, add_generation_prompt=True, padding=True, return_tensors="pt"
        )
        grammar = LLMatcher.grammar_from_json_schema(schema, {"whitespace_flexible": False})
        eos = self.tokenizer.eos_token_id
        rows = self.model.generate(
            **batch,
            generation_config=GenerationConfig(
                max_new_tokens=limit, do_sample=False, eos_token_id=eos, pad_token_id=eos
            ),
            logits_processor=[Guidance(LLMatcher(self._vocabulary, grammar, log_level=0))],
        )[:, batch["input_ids"].shape[1] :].tolist()
        return [row[: [*row, eos].index(eos)] for row in rows]
