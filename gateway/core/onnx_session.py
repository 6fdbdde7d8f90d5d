"""ONNX Runtime CPU sessions that neither retain memory nor spin between runs."""

from pathlib import Path

import onnxruntime


def open_onnx_session(file: Path, thread_count: int = 1) -> onnxruntime.InferenceSession:
    """With `thread_count=1`, inference runs on the calling thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = thread_count, 1
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False  # both retain peak allocations
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
