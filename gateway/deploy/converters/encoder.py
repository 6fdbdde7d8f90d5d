"""Converts the embedding model's published weights to quantized ONNX, without torch."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from safetensors import safe_open

from gateway.llm.embedding_model import DIMENSIONS, GRAPH_FILE, TABLE_FILE, VOCABULARY_FILE
from gateway.llm.tokenizer import MAX_TOKEN_CHARS, hash_token

LAYER_COUNT = 12
HEAD_COUNT = 12
NORM_EPSILON = 1e-12
MAX_QUANTIZED_WEIGHT = 63  # 7 bits: with 8, integer products saturate on x86 without VNNI
TABLE_BATCH_ROWS = 8192  # the table is 384 MB, too much for a Raspberry Pi to convert in one batch
_CONTRIB_DOMAIN = "com.microsoft"  # onnxruntime's contrib operators, in every CPU build


def convert_model(source: Path, target: Path) -> None:
    """Convert `model.safetensors` and `tokenizer.json` in `source` into the empty directory `target`."""
    _write_vocabulary(source / "tokenizer.json", target / VOCABULARY_FILE)
    with safe_open(source / "model.safetensors", framework="np") as weights:
        _write_table(weights.get_slice("embeddings.word_embeddings.weight"), target / TABLE_FILE)
        model = _GraphBuilder(weights).build_model()
    # External data avoids two copies of the weights in memory during loading.
    onnx.save(model, target / GRAPH_FILE, save_as_external_data=True, location="layers.weights")


def _write_vocabulary(tokenizer: Path, file: Path) -> None:
    spec = json.loads(tokenizer.read_text(encoding="utf-8"))
    reserved = {token["id"] for token in spec["added_tokens"]}  # a literal "</s>" is ordinary text
    tokens = [(index, *entry) for index, entry in enumerate(spec["model"]["vocab"]) if index not in reserved]
    ids, texts, scores = zip(*tokens, strict=True)
    hashes, order = np.unique(np.array([hash_token(text) for text in texts], np.uint64), return_index=True)
    if len(hashes) < len(texts) or max(map(len, texts)) > MAX_TOKEN_CHARS:
        raise ValueError(f"{tokenizer} has colliding hashes or tokens over {MAX_TOKEN_CHARS} characters")
    sorted_ids, sorted_scores = np.array(ids, np.int32)[order], np.array(scores, np.float32)[order]
    np.savez(file, hashes=hashes, ids=sorted_ids, scores=sorted_scores)


def _write_table(table: Any, file: Path) -> None:
    row_count = table.get_shape()[0]
    with file.open("wb") as output:
        for start in range(0, row_count, TABLE_BATCH_ROWS):
            output.write(table[start : min(row_count, start + TABLE_BATCH_ROWS)].astype("<f2").tobytes())


class _GraphBuilder:
    """Builds the BERT graph from token embeddings to last hidden states, for one unpadded text."""

    def __init__(self, weights: Any) -> None:
        self._get_tensor = weights.get_tensor
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def build_model(self) -> onnx.ModelProto:
        positions = self._get_tensor("embeddings.position_embeddings.weight")
        positions = positions + self._get_tensor("embeddings.token_type_embeddings.weight")[0]
        length = self._add_node("Shape", "pieces", start=1, end=2)
        table, start = self._add_constant(positions), self._add_constant(np.zeros(1, np.int64))
        position_embeddings = self._add_node("Slice", table, start, length)
        states = self._add_residual_norm("pieces", position_embeddings, "embeddings")
        for layer in range(LAYER_COUNT):
            states = self._add_layer(states, f"encoder.layer.{layer}")
        signature = [
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, "length", DIMENSIONS])]
            for name in ("pieces", states)
        ]
        graph = helper.make_graph(self._nodes, "encoder", signature[0], signature[1], self._constants)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB_DOMAIN, 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def _add_layer(self, states: str, name: str) -> str:
        qkv = [self._add_dense(states, f"{name}.attention.self.{part}") for part in ("query", "key", "value")]
        attended = self._add_node("MultiHeadAttention", *qkv, domain=_CONTRIB_DOMAIN, num_heads=HEAD_COUNT)
        attended = self._add_dense(attended, f"{name}.attention.output.dense")
        states = self._add_residual_norm(states, attended, f"{name}.attention.output")
        hidden = self._add_dense(states, f"{name}.intermediate.dense")
        hidden = self._add_node("Gelu", hidden, domain=_CONTRIB_DOMAIN)
        hidden = self._add_dense(hidden, f"{name}.output.dense")
        return self._add_residual_norm(states, hidden, f"{name}.output")

    def _add_dense(self, states: str, name: str) -> str:
        weight = self._get_tensor(f"{name}.weight").T
        scale = np.abs(weight).max(axis=0) / MAX_QUANTIZED_WEIGHT
        return self._add_node(
            "DynamicQuantizeMatMul",
            states,
            self._add_constant(np.round(weight / scale).astype(np.int8)),
            self._add_constant(scale),
            "",  # no zero point: the weights are symmetric
            self._add_constant(self._get_tensor(f"{name}.bias")),
            domain=_CONTRIB_DOMAIN,
        )

    def _add_residual_norm(self, states: str, residual: str, name: str) -> str:
        scale = self._add_constant(self._get_tensor(f"{name}.LayerNorm.weight"))
        bias = self._add_constant(self._get_tensor(f"{name}.LayerNorm.bias"))
        total = self._add_node("Add", states, residual)
        return self._add_node("LayerNormalization", total, scale, bias, epsilon=NORM_EPSILON)

    def _add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"n{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _add_constant(self, value: NDArray[Any]) -> str:
        name = f"c{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(value, name))
        return name
