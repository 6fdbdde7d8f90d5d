"""Seeded mutation of valid messages. HEARTH_FUZZ=100 multiplies the number of inputs by 100."""

import json
import os
import random
import signal
from contextlib import contextmanager, suppress

SCALE = int(os.environ.get("HEARTH_FUZZ", "1"))
CPU_TIMEOUT_SECONDS = 5  # CPU time of this process, so that host load does not count

EDGE_CASE_BYTES = (
    b"\0", b"\xff", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\0\0\0\0", b"\x80", b"\xc0\x0c", b"\r\n",
    b"\n", b"%", b'"', b"\\", b"\\ud800", b"-1", b"1e999", b"9" * 5000, b"[" * 3000, b'{"a":' * 1500,
    b"\xef\xbb\xbf", b"../",
)  # fmt: skip
EDGE_CASE_VALUES = (
    None, True, False, 0, -1, 1, 2**31, 2**63, 10**30, 0.5, 1e308, float("nan"), float("inf"),
    "", " ", "\0", "\ud800", "²", "名字", "../x", "x" * 300, "x" * 70_000,
    [], [[]], [None], [{}], {}, {"": {}}, {"type": "x"}, {"$ref": "#"},
)  # fmt: skip


def generate_mutants(seeds, count):
    """Yield the seeds, and then `count` mutants. A seed is bytes, or a value to encode as JSON."""
    rng = random.Random(1)
    yield from map(encode_seed, seeds)
    for _ in range(count * SCALE):
        seed = rng.choice(seeds)
        if not isinstance(seed, bytes) and rng.random() < 0.75:
            yield encode_seed(_mutate_value(seed, rng))
            continue
        data = encode_seed(seed)
        for _ in range(rng.randint(1, 3)):
            offset = rng.randint(0, len(data) if rng.random() < 0.5 else min(len(data), 64))
            inserted = rng.choice(
                [rng.choice(EDGE_CASE_BYTES), rng.randbytes(1), b"", data[offset // 2 : offset]]
            )
            data = (
                data[:offset]
                + inserted
                + data[offset + rng.choice([0, 1, len(inserted), len(inserted), 8, len(data)]) :]
            )
        yield data


def encode_seed(seed):
    return seed if isinstance(seed, bytes) else json.dumps(seed).encode()


def _mutate_value(value, rng):
    if not (isinstance(value, dict | list) and value and rng.random() < 0.9):
        return rng.choice(EDGE_CASE_VALUES)
    copy = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del copy[key]
    else:
        copy[key] = _mutate_value(value[key], rng)
    return copy


@contextmanager
def assert_only_raises(data, *allowed_errors):
    """Fail if the block exceeds CPU_TIMEOUT_SECONDS, or raises anything but `allowed_errors`."""

    def raise_timeout(*_):
        raise AssertionError("it hangs")

    previous_handler = signal.signal(signal.SIGVTALRM, raise_timeout)
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_TIMEOUT_SECONDS)
    try:
        with suppress(*allowed_errors):
            yield
    except Exception as error:
        error.add_note(f"The input: {data!r:.600}")
        raise
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous_handler)
