"""Splits a Piper model into encoder and decoder, for chunked decoding."""

import shutil
from pathlib import Path

import onnx
import onnxruntime
from piper_tts.patch_voice_with_alignment import add_alignment_output
from piper_tts.split_voice_for_streaming import split_model

from gateway.speech.tts.piper_model import DURATIONS_MARKER_FILE, SPLIT_MODEL_FILES, get_split_directory


def split_voice(model: Path) -> None:
    """Replaces an existing split."""
    graph = onnx.load(model)
    try:
        add_alignment_output(graph)
        subgraphs = split_model(graph)
    except ValueError:  # Piper does not recognize its durations or decoder, so the model stays unsplit
        return
    staging = model.with_suffix(".new")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    for name, subgraph in zip(SPLIT_MODEL_FILES, subgraphs, strict=True):
        _save_optimized(subgraph, staging / name)
    (staging / DURATIONS_MARKER_FILE).touch()
    shutil.rmtree(get_split_directory(model), ignore_errors=True)
    staging.rename(get_split_directory(model))


def _save_optimized(model: onnx.ModelProto, path: Path) -> None:
    """Graph optimization is most of a voice's load time. The levels above EXTENDED depend on the CPU."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(path)
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
