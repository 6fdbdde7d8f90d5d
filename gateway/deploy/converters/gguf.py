"""Converts SmolLM2 or dense Granite 4.0 weights to GGUF, without torch.

Ollama has no converter for Granite, and since 0.34.1 builds only MLX models from safetensors.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (the import registers bfloat16 with numpy)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

# By the `model_type` in config.json: llama.cpp's architecture, and its name for the pre-tokenizer.
ARCHITECTURES = {"llama": ("llama", "smollm"), "granitemoehybrid": ("granite", "dbrx")}


def convert_to_gguf(source: Path, target: Path) -> None:
    """`source` is the directory of the published files. The matrices are quantized to Q8_0."""
    config = json.loads((source / "config.json").read_text("utf-8"))
    architecture, pre_tokenizer = ARCHITECTURES[config["model_type"]]
    writer = gguf.GGUFWriter(target, architecture)
    writer.add_tokenizer_pre(pre_tokenizer)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_hyperparameters(writer, config)
    _add_tokenizer(writer, config, json.loads((source / "tokenizer.json").read_text("utf-8")))
    for name, tensor in _read_tensors(source / "model.safetensors", config):
        dtype = gguf.GGMLQuantizationType.F32 if tensor.ndim == 1 else gguf.GGMLQuantizationType.Q8_0
        writer.add_tensor(f"{name}.weight", gguf.quantize(tensor, dtype), raw_dtype=dtype)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _add_hyperparameters(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config.get("shared_intermediate_size") or config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_vocab_size(config["vocab_size"])
    if writer.arch == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    vocabulary, merges = tokenizer["model"]["vocab"], tokenizer["model"]["merges"]
    token_types = [gguf.TokenType.NORMAL] * len(vocabulary)
    for token in tokenizer["added_tokens"]:
        token_types[token["id"]] = gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(token_types)
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_pad_token_id(config["pad_token_id"])
    writer.add_add_bos_token(False)


def _read_tensors(path: Path, config: dict[str, Any]) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield tensors by their llama.cpp names. The output layer is tied to the embeddings, so it has none."""
    with safe_open(path, "numpy") as weights:

        def read_tensor(name: str) -> NDArray[np.float32]:
            return np.asarray(weights.get_tensor(f"model.{name}.weight"), np.float32)

        yield "token_embd", read_tensor("embed_tokens")
        yield "output_norm", read_tensor("norm")
        for index in range(config["num_hidden_layers"]):
            layer, block = f"layers.{index}", f"blk.{index}"
            query, key, value, output = (read_tensor(f"{layer}.self_attn.{part}_proj") for part in "qkvo")
            if config["model_type"] == "llama":
                gate, up, down = (read_tensor(f"{layer}.mlp.{part}_proj") for part in ("gate", "up", "down"))
            else:
                gate, up = np.split(read_tensor(f"{layer}.shared_mlp.input_linear"), 2)
                down = read_tensor(f"{layer}.shared_mlp.output_linear")
            yield f"{block}.attn_norm", read_tensor(f"{layer}.input_layernorm")
            yield f"{block}.attn_q", _interleave_rotary_pairs(query, config["num_attention_heads"])
            yield f"{block}.attn_k", _interleave_rotary_pairs(key, config["num_key_value_heads"])
            yield f"{block}.attn_v", value
            yield f"{block}.attn_output", output
            yield f"{block}.ffn_norm", read_tensor(f"{layer}.post_attention_layernorm")
            yield f"{block}.ffn_gate", gate
            yield f"{block}.ffn_up", up
            yield f"{block}.ffn_down", down


def _interleave_rotary_pairs(matrix: NDArray[np.float32], head_count: int) -> NDArray[np.float32]:
    """Transformers rotates row i of a head with row i + half. llama.cpp rotates adjacent rows."""
    return matrix.reshape(head_count, 2, -1, matrix.shape[1]).swapaxes(1, 2).reshape(matrix.shape)
