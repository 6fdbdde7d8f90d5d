"""Converts OpenAI's Whisper weights to an int8 CTranslate2 model, without torch."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2.specs import WhisperSpec
from safetensors.numpy import load_file
from tokenizers import Tokenizer

TIMESTAMP_TOKEN_COUNT = 1501  # one per 20 ms of the 30 s window


def convert_model(source: Path, target: Path) -> None:
    config = json.loads((source / "config.json").read_text("utf-8"))
    generation = json.loads((source / "generation_config.json").read_text("utf-8"))
    tensors = load_file(source / "model.safetensors")
    weights = {name.removeprefix("model."): tensor for name, tensor in tensors.items()}
    spec = WhisperSpec(
        config["encoder_layers"],
        config["encoder_attention_heads"],
        config["decoder_layers"],
        config["decoder_attention_heads"],
    )

    def set_linear(layer: Any, *names: str) -> None:
        """Fuse the matrices of `names`. Whisper's key projections have no bias."""
        matrices = [weights[f"{name}.weight"] for name in names]
        zeros = np.zeros(len(matrices[0]), matrices[0].dtype)
        layer.weight = np.concatenate(matrices)
        layer.bias = np.concatenate([weights.get(f"{name}.bias", zeros) for name in names])

    def set_layer_norm(layer: Any, name: str) -> None:
        layer.gamma, layer.beta = weights[f"{name}.weight"], weights[f"{name}.bias"]

    for side, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
        stack.position_encodings.encodings = weights[f"{side}.embed_positions.weight"]
        set_layer_norm(stack.layer_norm, f"{side}.layer_norm")
        for index, layer in enumerate(stack.layer):
            prefix = f"{side}.layers.{index}"
            set_layer_norm(layer.self_attention.layer_norm, f"{prefix}.self_attn_layer_norm")
            set_linear(layer.self_attention.linear[0], *(f"{prefix}.self_attn.{part}_proj" for part in "qkv"))
            set_linear(layer.self_attention.linear[1], f"{prefix}.self_attn.out_proj")
            set_layer_norm(layer.ffn.layer_norm, f"{prefix}.final_layer_norm")
            set_linear(layer.ffn.linear_0, f"{prefix}.fc1")
            set_linear(layer.ffn.linear_1, f"{prefix}.fc2")
            if side == "decoder":
                set_layer_norm(layer.attention.layer_norm, f"{prefix}.encoder_attn_layer_norm")
                for fused, parts in zip(layer.attention.linear, (["q"], ["k", "v"], ["out"]), strict=True):
                    set_linear(fused, *(f"{prefix}.encoder_attn.{part}_proj" for part in parts))
    set_linear(spec.encoder.conv1, "encoder.conv1")
    set_linear(spec.encoder.conv2, "encoder.conv2")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = weights["decoder.embed_tokens.weight"]

    vocabulary = Tokenizer.from_file(str(source / "tokenizer.json")).compile().get_vocab()
    tokens = sorted(vocabulary, key=vocabulary.__getitem__)
    tokens += [f"<|{step * 0.02:.2f}|>" for step in range(TIMESTAMP_TOKEN_COUNT)]
    spec.register_vocabulary(tokens[: config["vocab_size"]])
    spec.config.suppress_ids = generation["suppress_tokens"]
    spec.config.suppress_ids_begin = generation["begin_suppress_tokens"]
    spec.config.lang_ids = sorted(generation.get("lang_to_id", {}).values())  # English-only models have none
    spec.config.alignment_heads = generation["alignment_heads"]
    spec.validate()
    spec.optimize(quantization="int8")
    spec.save(str(target))
    shutil.copy(source / "tokenizer.json", target)
