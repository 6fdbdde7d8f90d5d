"""Checks what a test client received as audio, by having the hub transcribe it."""

import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples

with_fake_and_real_engines = pytest.mark.parametrize(
    "engines",
    [pytest.param("fake", marks=pytest.mark.integration), pytest.param("real", marks=pytest.mark.system)],
)


def transcribe_samples(hub, device, samples):
    return normalize_transcript(hub.transcribe_audio(device, audio_samples.encode_file(samples)))
