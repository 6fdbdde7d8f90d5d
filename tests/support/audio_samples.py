"""Deterministic speech and noise samples."""

import io
import json
import wave
from functools import cache
from pathlib import Path

import av
import numpy as np
from piper_tts import PiperConfig, PiperVoice, SynthesisConfig

from gateway.core import model_catalogue
from gateway.deploy import models
from gateway.speech.codecs import SAMPLE_RATE_HZ, PacketDecoder
from gateway.speech.tts import piper_model
from tests.support.daemon_process import CACHE_PATHS
from tests.support.fake_speech import modulate_text
from tests.support.inference_cache import cache_inference

SPEAKER = "en_US-john-medium"  # differs from the hub's TTS voice

use_fake_speech = False  # `tiers` sets it for each test


def ensure_model(kind, name):
    directory = model_catalogue.locate_model(CACHE_PATHS, kind, name, kind)
    models.ensure_model(CACHE_PATHS, directory)
    return directory


@cache
def _load_voice(name):
    """Not `PiperVoice.load`, which optimizes the graph again and spin-waits on every core."""
    path = next(ensure_model("voice", name).glob("*.onnx"))
    config = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_text()))
    with cache_inference():
        return PiperVoice(piper_model.load_session(path), config)


def synthesize_speech(text, speaker=SPEAKER, *, randomized=False):
    """Return 16 kHz samples, trimmed of silence. With `randomized`, they differ between runs."""
    return modulate_text(f"{text} ") if use_fake_speech else _synthesize_with_piper(text, speaker, randomized)


@cache
def _synthesize_with_piper(text, speaker, randomized):
    voice = _load_voice(speaker)
    chunks = voice.synthesize(
        text, SynthesisConfig(volume=0.6, **({} if randomized else {"noise_scale": 0, "noise_w_scale": 0}))
    )
    samples = PacketDecoder("pcm16", voice.config.sample_rate).decode(
        b"".join(c.audio_int16_bytes for c in chunks)
    )
    audible_indices = np.flatnonzero(np.abs(samples) > 300)
    return samples[audible_indices[0] : audible_indices[-1]]


def make_silence(seconds):
    return np.random.default_rng(0).normal(0, 8, round(seconds * SAMPLE_RATE_HZ)).astype(np.int16)


def make_utterance(*parts):
    """Concatenate `parts`: a string is synthesized, and a number is that many seconds of silence."""
    return np.concatenate(
        [synthesize_speech(part) if isinstance(part, str) else make_silence(part) for part in (0.3, *parts)]
    )


def make_fan_noise(seconds, level=900):
    """Stationary low-pass noise."""
    white_noise = np.random.default_rng(1).normal(0, 1, round(seconds * SAMPLE_RATE_HZ))
    filtered = np.convolve(white_noise, np.ones(12), "same")
    return (filtered / filtered.std() * level).astype(np.int16)


def make_cough():
    """Two bursts of noise with a sharp onset and a quick decay."""
    burst = make_fan_noise(0.3, 9000) * np.exp(-np.linspace(0, 5, round(0.3 * SAMPLE_RATE_HZ)))
    return np.concatenate(
        [make_silence(0.4), burst, make_silence(0.15), burst * 0.7, make_silence(0.5)]
    ).astype(np.int16)


def make_babble(seconds):
    """Babble noise: 40 overlapping reversed voices at a low level."""
    lines = [
        "We should have left earlier, the traffic was awful.",
        "Two coffees and a slice of that cake, please.",
    ]
    rng, size = np.random.default_rng(2), round(seconds * SAMPLE_RATE_HZ)
    voices = [
        np.roll(np.resize(synthesize_speech(lines[n % 2])[::-1], size), rng.integers(size)) for n in range(40)
    ]
    mixed = np.sum(voices, axis=0, dtype=float)
    return (mixed / mixed.std() * 500).astype(np.int16)


def encode_file(samples, container="wav", codec="pcm_s16le", rate=SAMPLE_RATE_HZ, layout="mono"):
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container) as file:
        stream = file.add_stream(codec, rate=rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.sample_rate = SAMPLE_RATE_HZ
        file.mux([*stream.encode(frame), *stream.encode(None)])
    return buffer.getvalue()


def encode_multichannel_wav(channels, rate=SAMPLE_RATE_HZ):
    """`channels` has the shape (sample count, channel count)."""
    with wave.open(buffer := io.BytesIO(), "wb") as file:
        file.setparams((channels.shape[1], 2, rate, 0, "NONE", ""))
        file.writeframes(channels.tobytes())
    return buffer.getvalue()


def split_frames(samples, size=640):
    data = samples.tobytes()
    return [data[offset : offset + size] for offset in range(0, len(data), size)]
