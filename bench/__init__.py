"""Benchmarks. This file stops a dependency's `bench` package from shadowing this one.

`bench/run` starts `voice_pipeline`, which uses `latency`, `asr_accuracy` and `transports`. Run each of the
others with `python -m bench.NAME`.
"""
