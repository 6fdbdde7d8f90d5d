"""Format selection, encoding and playback tracking of the reply audio that a device fetches."""

import pytest

from gateway.core.errors import AdminError
from gateway.speech.codecs import FileEncoder, decode_file
from gateway.transports.esphome.audio_endpoint import (
    SOURCE_RATE_HZ,
    OutputFormat,
    ReplyAudio,
    select_output_format,
)
from tests.support import audio_samples

pytestmark = pytest.mark.unit


def test_first_supported_output_format_is_selected():
    assert select_output_format([("aac", 48000, 1), ("opus", 44100, 1), ("wav", 0, 2)]) == OutputFormat(
        "wav", 48000, True
    )
    with pytest.raises(AdminError):
        select_output_format([("flac", 2**31, 1)])


def test_played_seconds_excludes_buffer_underrun():
    now, second = 100, bytes(2 * SOURCE_RATE_HZ)
    audio = ReplyAudio(OutputFormat(), lambda: now)
    audio.append_pcm(second)  # a filler phrase
    assert audio.played_seconds == 0
    audio.first_sent_at = now
    now += 8
    audio.append_pcm(second * 4)  # a confirmation prompt
    now += 1
    assert audio.played_seconds == 2
    now += 9
    assert audio.played_seconds == 5


@pytest.mark.parametrize(
    "output", [OutputFormat("flac"), OutputFormat("wav", 16000), OutputFormat("opus", stereo=True)]
)
def test_encoder_buffers_little_and_flushes_all_samples(output):
    encoder = FileEncoder(output.format, 16000, output.rate, stereo=output.stereo)
    first = encoder.encode(audio_samples.make_fan_noise(0.25))
    assert len(decode_file(first, 9)) >= 0.15 * 16000
    assert len(decode_file(first + encoder.encode(None), 9)) == pytest.approx(0.25 * 16000, abs=40)
