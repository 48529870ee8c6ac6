"""A model and a contract in the forms that every peer reads."""

import json
import shutil

from safetensors.torch import load_file, save_file

from ticketproof.strict import compact

_SHAPE = ["hidden_size", "num_hidden_layers", "num_attention_heads", "num_key_value_heads"]
_SHAPE += ["vocab_size", "max_position_embeddings", "rms_norm_eps", "rope_theta"]
_SHAPE += ["bos_token_id", "eos_token_id"]
_OPEN = {
    "null": '"null"',
    "integer": '("0" | [1-9] [0-9]{0,14})',
    "number": '("0" | [1-9] [0-9]{0,14}) ("." [0-9]{1,6})?',
    "string": r'"\"" [^"\\\n]{0,60} "\""',
}


def as_llama(source, folder):
    """A Granite with attention alone is a Llama, once its multipliers are in its weights."""
    config = json.loads((source / "config.json").read_bytes())
    if folder.exists():
        return folder
    shutil.copytree(source, folder)
    if config["model_type"] == "llama":
        return folder
    weights = {name: each.float() for name, each in load_file(folder / "model.safetensors").items()}
    embedding = weights["model.embed_tokens.weight"]
    weights["lm_head.weight"] = embedding / config["logits_scaling"]
    embedding *= config["embedding_multiplier"]
    head_size = config["hidden_size"] / config["num_attention_heads"]
    for layer in (f"model.layers.{n}" for n in range(config["num_hidden_layers"])):
        gate, up = weights.pop(f"{layer}.shared_mlp.input_linear.weight").chunk(2)
        down = weights.pop(f"{layer}.shared_mlp.output_linear.weight")
        for name, each in {"gate": gate, "up": up, "down": down}.items():
            weights[f"{layer}.mlp.{name}_proj.weight"] = each.clone()
        weights[f"{layer}.self_attn.q_proj.weight"] *= (
            config["attention_multiplier"] * head_size**0.5
        )
        for name in ("self_attn.o_proj", "mlp.down_proj"):
            weights[f"{layer}.{name}.weight"] *= config["residual_multiplier"]
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    llama = {"model_type": "llama", "architectures": ["LlamaForCausalLM"], "dtype": "float32"}
    llama |= {"intermediate_size": config["shared_intermediate_size"], "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(llama | {key: config[key] for key in _SHAPE}))
    return folder


def grammar_of(contract):
    """Compact answers to a flat contract, in the EBNF of llama.cpp and XGrammar."""
    parts = []
    for name, schema in contract.schema["properties"].items():
        if values := contract.values(name, 1000):
            options = [_literal(compact(value)) for value in values]
        else:
            options = [_OPEN[kind] for kind in schema["type"]]
        parts += [
            _literal(("," if parts else "{") + compact(name) + ":"),
            f"({' | '.join(options)})",
        ]
    return " ".join(["root ::=", *parts, '"}"'])


def _literal(text):
    return json.dumps(text, ensure_ascii=False)
