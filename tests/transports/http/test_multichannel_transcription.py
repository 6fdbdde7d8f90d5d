import numpy as np
import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples

pytestmark = pytest.mark.system


@pytest.mark.parametrize("gains", [[0, 0, 0, 1, 0, 0], [1, -1]], ids=["one channel of six", "antiphase"])
def test_multichannel_speech_is_transcribed(hub, device, gains):
    channels = np.outer(audio_samples.make_utterance("Lock the front door.", 0.3), gains).astype(np.int16)
    response = hub.http.post(
        "/v1/audio/transcriptions",
        headers=device.headers,
        data={"model": "whisper-1"},
        files={"file": ("speech.wav", audio_samples.encode_multichannel_wav(channels))},
    )
    assert normalize_transcript(response.json()["text"]) == "lock the front door"
