"""Synthesized requests. They are cached on disk, so that every run and every checkout gets the same audio."""

import hashlib
import zlib
from pathlib import Path

import httpx
import numpy as np

from bench.audio_clips import add_noise
from gateway.core.model_catalogue import load_catalogue
from tests.support.audio_samples import make_silence, synthesize_speech
from tests.support.daemon_process import CACHE_DIRECTORY

EXTRA_VOICE = "en_US-bryce-medium"  # the catalogue has only four English voices
EXTRA_VOICE_PATH = f"en/en_US/bryce/medium/{EXTRA_VOICE}.onnx"
VOICES = (
    "en_US-ljspeech-medium",
    "en_US-john-medium",
    "en_US-kristin-medium",
    "en_US-norman-medium",
    EXTRA_VOICE,
)
CLIP_DIRECTORY = CACHE_DIRECTORY / "bench" / "clips"
MARGIN_SECONDS = 0.3  # between the push-to-talk button and the speech
CAFE_NOISE, SNR_DB = "coffee-shop", 10
CONDITIONS = {"clean": "clean", "noise": f"café noise at {SNR_DB} dB"}


def get_speech(text, voice):
    """Return 16 kHz samples without leading or trailing silence."""
    path = CLIP_DIRECTORY / voice / f"{hashlib.sha256(text.encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        speaker = str(_ensure_extra_voice()) if voice == EXTRA_VOICE else voice
        path.parent.mkdir(parents=True, exist_ok=True)
        np.save(path, synthesize_speech(text, speaker, randomized=True))
    return np.load(path)


def build_push_to_talk_clip(request, noise=None):
    margin = make_silence(MARGIN_SECONDS)
    clip = np.concatenate([margin, get_speech(request.text, request.voice), margin])
    return clip if noise is None else add_noise(clip, noise, SNR_DB, zlib.crc32(request.text.encode()))


def build_paused_clip(request):
    """Each part is synthesized separately, so the first has a final intonation unless it ends in a comma."""
    first, second = (get_speech(part, request.voice) for part in request.parts)
    return np.concatenate([first, make_silence(request.pause_ms / 1000), second])


def _ensure_extra_voice():
    directory, entry = CACHE_DIRECTORY / "bench" / EXTRA_VOICE, load_catalogue()[VOICES[0]]
    for source_path in (EXTRA_VOICE_PATH, f"{EXTRA_VOICE_PATH}.json"):
        if not (path := directory / Path(source_path).name).exists():
            url = f"{entry.source.format(revision=entry.revision)}/{source_path}"
            content = httpx.get(url, follow_redirects=True, timeout=300).raise_for_status().content
            directory.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    return directory
