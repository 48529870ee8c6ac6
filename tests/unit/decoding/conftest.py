import pytest

from ticketproof.decoding import Vocabulary


@pytest.fixture(scope="module")
def qwen(shared):
    from transformers.convert_slow_tokenizer import TikTokenConverter

    converter = TikTokenConverter(
        str(shared / "data/qwen-vocab/qwen.tiktoken"),
        extra_special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
    )
    converter.pattern = converter.pattern.replace(r"\p{N}{1,3}", r"\p{N}")
    tokenizer = converter.converted()
    return tokenizer, Vocabulary(tokenizer.to_str(), [151645, 151643])
