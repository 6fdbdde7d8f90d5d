"""Audio clips for the benchmarks. Each ends at its last sample of speech."""

import json
from pathlib import Path

import numpy as np
import onnxruntime

from gateway.speech.codecs import SAMPLE_RATE_HZ, decode_file
from gateway.speech.vad import CHUNK_SAMPLES, SileroModel, VoiceActivityDetector
from tests.support.audio_samples import synthesize_speech

SPEAKERS = ["en_US-john-medium", "en_US-kristin-medium", "en_US-norman-medium"]
REQUESTS = Path(__file__).with_name("requests.txt").read_text().splitlines()

onnxruntime.set_seed(0)  # seeds the TTS noise


def synthesize_clips(texts):
    return [
        synthesize_speech(text, SPEAKERS[index % len(SPEAKERS)], randomized=True)
        for index, text in enumerate(texts)
    ]


def load_recordings(data_directory, *set_names):
    """Return (untrimmed samples, transcript) for each recording in `set_names`."""
    rows = map(json.loads, (data_directory / "speech.jsonl").read_text().splitlines())
    return [
        (decode_file((data_directory / row["audio"]).read_bytes(), 60), row.get("text"))
        for row in rows
        if row["set"] in set_names
    ]


def trim_silence(samples):
    """Cut at the last loud 10 ms within the VAD's speech range. An energy threshold alone includes breaths,
    and the VAD alone ends late.
    """
    speech = [
        index
        for index, step in enumerate(VoiceActivityDetector(SileroModel()).feed(samples))
        if step.speech_started and not step.silent_chunks
    ]
    samples = samples[max(0, speech[0] - 8) * CHUNK_SAMPLES : (speech[-1] + 1) * CHUNK_SAMPLES]
    level = samples[: len(samples) // 160 * 160].astype(float).reshape(-1, 160).std(axis=1)
    return samples[: (np.flatnonzero(level > level.max() / 40)[-1] + 1) * 160]


def load_human_clips(data_directory):
    """The `librispeech` readings that last 1 to 6 seconds."""
    return [
        clip
        for samples, _ in load_recordings(data_directory, "librispeech")
        if SAMPLE_RATE_HZ <= len(clip := trim_silence(samples)) <= 6 * SAMPLE_RATE_HZ
    ]


def load_noise(data_directory, name):
    return decode_file((data_directory / "noise" / f"{name}.ogg").read_bytes(), 3600)


def add_noise(samples, background, snr_db, seed):
    start = np.random.default_rng(seed).integers(len(background))
    segment = np.resize(np.roll(background, -start), len(samples)).astype(float)
    gain = trim_silence(samples).astype(float).std() / segment.std() / 10 ** (snr_db / 20)
    return (samples + segment * gain).clip(-32768, 32767).astype(np.int16)
