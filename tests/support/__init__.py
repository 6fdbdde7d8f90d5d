"""Fixtures, fakes and simulators that the tests and the benchmarks share.

`daemon_process` runs the hub, `fake_servers` scripts its LLMs, and `voice_clients` connects to it.
"""

INFERENCE_CACHE_VARIABLE = "TEST_INFERENCE_CACHE"  # set by tests/conftest.py; without it nothing is cached
