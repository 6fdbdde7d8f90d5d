"""Latency and thread overhead of the Opus codec."""

from pathlib import Path

import numpy as np
import pytest

from gateway.pipeline.playback import FIRST_BATCH_SAMPLES
from gateway.speech.codecs import SAMPLE_RATE_HZ, PacketDecoder, PacketEncoder

pytestmark = pytest.mark.unit


TONE = (np.cos(np.arange(FIRST_BATCH_SAMPLES) / 9) * 9000).astype(np.int16)


def test_first_chunk_fills_three_packets_with_delay_under_3_ms():
    packets = PacketEncoder("opus", 22050, SAMPLE_RATE_HZ).encode(TONE)
    assert len(packets) == 3
    decoded = PacketDecoder("opus", SAMPLE_RATE_HZ).decode(packets[0][0])
    assert np.flatnonzero(np.abs(decoded) > 3000)[0] < 0.003 * SAMPLE_RATE_HZ


def test_codec_starts_no_threads():
    before = set(Path("/proc/self/task").iterdir())
    encoder, decoder = PacketEncoder("opus", 22050, SAMPLE_RATE_HZ), PacketDecoder("opus", SAMPLE_RATE_HZ)
    decoder.decode(encoder.encode(TONE)[0][0])
    assert set(Path("/proc/self/task").iterdir()) <= before
