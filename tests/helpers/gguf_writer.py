"""Write a GGUF of a Llama such as SmolLM2, since conda-forge's llama.cpp has no converter.

python tests/helpers/gguf_writer.py smollm2-135m OUT.gguf
"""

import json
import sys
from pathlib import Path

import gguf
from safetensors import safe_open
from transformers import AutoTokenizer

from ticketproof.backends.store import obtain
from ticketproof.files import replacing


def write_gguf(model, out, weights="Q8_0"):
    folder = obtain(model).folder
    config = json.loads((folder / "config.json").read_bytes())
    with replacing(out) as draft:
        writer = gguf.GGUFWriter(draft, "llama")
        _add_shape(writer, config)
        _add_tokenizer(writer, folder, config)
        _add_tensors(writer, folder, config, gguf.GGMLQuantizationType[weights])
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
    return out


def _add_shape(writer, config):
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _add_tokenizer(writer, folder, config):
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    control = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(vocabulary, key=vocabulary.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if token in control else gguf.TokenType.NORMAL for token in tokens]
    )
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(AutoTokenizer.from_pretrained(folder).chat_template)


def _add_tensors(writer, folder, config, kind):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(folder / "model.safetensors", "pt") as weights:
        for key in weights.keys():  # noqa: SIM118 (not a dict)
            name = names.get_name(key, try_suffixes=[".weight"])
            tensor = weights.get_tensor(key).float().numpy()
            if count := heads.get(key.split(".")[-2]):
                # llama.cpp rotates neighbouring pairs, where transformers rotates two halves.
                halves = tensor.reshape(count, 2, -1, tensor.shape[1])
                tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
            if tensor.ndim == 1:
                writer.add_tensor(name, tensor)
            else:
                writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    write_gguf(sys.argv[1], Path(sys.argv[2]))
