"""Fake ASR, TTS, VAD and wake word engines, which need no model.

Text is modulated as audio: each UTF-8 byte is two tones, one for each nibble. The signal survives resampling
and lossy codecs, so it passes through every transport, and it lasts about as long as real speech.
"""

import itertools
import re

import numpy as np

from gateway.speech.asr import Hypothesis

RATE = 16000
TONE_SECONDS = 0.032
AMPLITUDE = 8000
MIN_SPEECH_RMS = 1500  # above the noise of `audio_samples`
WINDOW_SAMPLES = 160  # 10 ms, so the FFT bins are 100 Hz apart
HOP_SAMPLES = 80
MIN_TONE_WINDOWS = 3  # a shorter run is the transition between two tones
FIRST_BIN = 4  # bins 4 to 19 are the high nibble, and bins 20 to 35 the low nibble


def modulate_text(text, rate=RATE, speed=1):
    bins = [FIRST_BIN + tone for byte in text.encode() for tone in (byte >> 4, 16 + (byte & 15))]
    frequencies = np.repeat(bins, round(TONE_SECONDS * rate / speed)) * RATE / WINDOW_SAMPLES
    return (np.sin(np.cumsum(frequencies) * 2 * np.pi / rate) * AMPLITUDE).astype(np.int16)


def demodulate_text(samples):
    """Decode 16 kHz `samples`. A byte that is cut off is dropped."""
    if len(samples) < WINDOW_SAMPLES:
        return ""
    windows = np.lib.stride_tricks.sliding_window_view(samples, WINDOW_SAMPLES)[::HOP_SAMPLES]
    tones = np.abs(np.fft.rfft(windows))[:, FIRST_BIN : FIRST_BIN + 32].argmax(axis=1)
    runs = itertools.groupby(tones[windows.std(axis=1) > MIN_SPEECH_RMS].tolist())
    stable_tones = [tone for tone, run in runs if len(list(run)) >= MIN_TONE_WINDOWS]
    data = bytes(high << 4 | low - 16 for high, low in itertools.pairwise(stable_tones) if high < 16 <= low)
    return data.decode(errors="ignore")


class FakeAsrEngine:
    def open_stream(self, language, hints):
        return FakeAsrStream()


class FakeAsrStream:
    def __init__(self):
        self._chunks = [np.zeros(0, np.int16)]

    def feed(self, speech):
        self._chunks.append(speech)

    def decode_speech(self):
        return Hypothesis(" ".join(demodulate_text(np.concatenate(self._chunks)).split()))


class FakeTtsEngine:
    rate = 22050  # Piper's, so that the transports resample
    seconds_per_character = 0.001

    def synthesize_text(self, text, speed=1):
        return modulate_text(f"{text.strip()} ", self.rate, speed)


class FakeVadModel:
    def get_speech_probability(self, chunk):
        return float(chunk.std() > MIN_SPEECH_RMS)


class FakeWakeWordDetector:
    def __init__(self, word):
        self._pattern = re.compile(word.replace("_", r"\W+"), re.IGNORECASE)
        self.reset()

    def feed(self, samples):
        self._samples = np.concatenate([self._samples[-RATE:], samples])
        return bool(self._pattern.search(demodulate_text(self._samples)))

    def reset(self):
        self._samples = np.zeros(0, np.int16)


class FakeEngineLoader:
    """Replaces `EngineLoader` in the container."""

    def load_asr(self, language):
        return FakeAsrEngine()

    def load_tts(self, language):
        return FakeTtsEngine()

    def has_tts(self, language):
        return True

    def create_vad(self):
        return FakeVadModel()

    def create_wake_word_detector(self, word):
        return FakeWakeWordDetector(word)
