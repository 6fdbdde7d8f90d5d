"""Hearth: a private voice hub for a household."""

import os
from pathlib import Path

# The native libraries read these once, as they load.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # threads slow down small matrix products
os.environ.setdefault("GOMP_SPINCOUNT", "100000")  # idle workers must not spin on Ollama's cores
os.environ.setdefault("KMP_BLOCKTIME", "1")
if {"avx512bw", "avx512vl", "avx512dq", "avx512_vnni"} <= set(Path("/proc/cpuinfo").read_text().split()):
    os.environ.setdefault("CT2_FORCE_CPU_ISA", "AVX512")  # 10% faster, and never selected automatically
