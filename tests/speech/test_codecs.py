import struct

import av
import numpy as np
import pytest
from hearth_satellite.file_audio import read_recording

from gateway.speech.codecs import PacketDecoder, decode_file
from tests.support import audio_samples
from tests.support.audio_samples import encode_multichannel_wav
from tests.support.fake_speech import demodulate_text, modulate_text

pytestmark = pytest.mark.unit

TEXT = "Lock the door"
RATE_HZ = 48_000
CHANNEL_GAINS = [
    *np.eye(6).tolist(),  # FFmpeg's own downmix drops the fourth, which is the subwoofer's
    [1, -1],
    [-0.8, 1],
    [1, 1],
    [1, -1, -1, 1],
    [0] * 7 + [1],
]


def make_channels(gains):
    """The speech follows a pause, and each channel has its own noise."""
    speech = np.pad(modulate_text(TEXT, RATE_HZ), RATE_HZ // 10)
    noise = np.random.default_rng(0).normal(0, 30, (len(speech), len(gains)))
    return (np.outer(speech, gains) + noise).astype(np.int16)


def test_wav_with_non_utf8_metadata_is_decoded():
    untagged = audio_samples.encode_file(samples := audio_samples.make_fan_noise(0.5))
    tags = b"INFOINAM" + struct.pack("<I", 6) + "cafés\0".encode("cp1252")
    body = untagged[8:].replace(b"data", b"LIST" + struct.pack("<I", len(tags)) + tags + b"data", 1)
    assert np.array_equal(decode_file(b"RIFF" + struct.pack("<I", len(body)) + body, 1), samples)


@pytest.mark.parametrize("gains", CHANNEL_GAINS, ids=str)
def test_speech_keeps_its_level_on_any_channel_and_in_any_phase(gains, tmp_path):
    channels = make_channels(gains)
    (path := tmp_path / "speech.wav").write_bytes(encode_multichannel_wav(channels, RATE_HZ))
    decoder = PacketDecoder("pcm16", RATE_HZ, channels=len(gains))
    streamed = np.concatenate([decoder.decode(frame) for frame in audio_samples.split_frames(channels, 9999)])
    for samples in (decode_file(path.read_bytes(), 5), streamed, np.frombuffer(read_recording(path), "<i2")):
        assert demodulate_text(samples) == TEXT
        assert samples.std() == pytest.approx(channels.std(axis=0).max(), rel=0.05)


def test_speakers_on_separate_channels_are_both_kept():
    first, second = modulate_text("Hello, ", RATE_HZ), modulate_text("who is it?", RATE_HZ) // 2
    channels = np.column_stack([np.pad(first, (0, len(second))), np.pad(second, (len(first), 0))])
    assert demodulate_text(decode_file(encode_multichannel_wav(channels, RATE_HZ), 5)) == "Hello, who is it?"


def test_silent_channels_decode_to_silence():
    silence = np.zeros((1000, 2), np.int16)
    assert np.array_equal(decode_file(encode_multichannel_wav(silence), 5), silence[:, 0])


def test_opus_packets_in_antiphase_are_decoded():
    encoder = av.CodecContext.create("libopus", "w")
    encoder.layout, encoder.format, encoder.sample_rate = "stereo", "s16", RATE_HZ
    frame = av.AudioFrame.from_ndarray(make_channels([1, -1]).reshape(1, -1), format="s16", layout="stereo")
    frame.sample_rate = RATE_HZ
    decoder = PacketDecoder("opus", RATE_HZ)
    samples = np.concatenate([decoder.decode(bytes(packet)) for packet in encoder.encode(frame)])
    assert demodulate_text(samples) == TEXT
