"""Memoizes calls into the speech models' native libraries, for one test run and across its processes.

The tests repeat the same sentences on each transport. The real model still computes each distinct
input once in each run, and all of Hearth's own code runs every time. A model is loaded at its first miss.
"""

import hashlib
import os
import pickle
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import gateway  # noqa: F401 (it sets the variables that the native libraries read as they load)

# isort: split
import ctranslate2
import numpy as np

from gateway.core import onnx_session
from gateway.speech.tts import piper_model
from tests.support import INFERENCE_CACHE_VARIABLE

Whisper = ctranslate2.models.Whisper


def get_or_compute(key, compute):
    if not (directory := os.environ.get(INFERENCE_CACHE_VARIABLE)):
        return compute()
    path = Path(directory, hashlib.sha256(repr(key).encode()).hexdigest())
    if path.exists():
        return pickle.loads(path.read_bytes())
    result = compute()
    with tempfile.NamedTemporaryFile(dir=directory, delete=False) as temporary_file:
        pickle.dump(result, temporary_file)
    Path(temporary_file.name).replace(path)
    return result


def hash_array(array):
    return array.shape, str(array.dtype), hashlib.sha256(array.tobytes()).hexdigest()


def identify_file(path):
    return path.resolve(), path.stat().st_mtime_ns


class CachedVoiceNetwork:
    def __init__(self, path, threads):
        self._identity = identify_file(path)
        self._load = cache(lambda: onnx_session.open_onnx_session(path, threads))
        get_or_compute(self._identity, lambda: bool(self._load()))  # a corrupt model must raise here

    def run(self, outputs, inputs):
        noise_scale, _, duration_noise_scale = inputs.get("scales", (0, 1, 0))
        if noise_scale or duration_noise_scale:
            return self._load().run(outputs, inputs)
        key = self._identity, outputs, {name: hash_array(array) for name, array in inputs.items()}
        return get_or_compute(key, lambda: self._load().run(outputs, inputs))


class CachedWhisper:
    def __init__(self, path, **options):
        self._identity = identify_file(Path(path, "model.bin")), options
        self._load = cache(lambda: Whisper(path, **options))
        self.is_multilingual, self.n_mels = get_or_compute(
            self._identity, lambda: (self._load().is_multilingual, self._load().n_mels)
        )

    def encode(self, mel):
        key = self._identity, hash_array(np.array(mel))
        return get_or_compute(key, lambda: np.array(self._load().encode(mel)))

    def generate(self, encoded, prompts, **options):
        def compute_results():
            results = self._load().generate(ctranslate2.StorageView.from_array(encoded), prompts, **options)
            fields = ("sequences_ids", "scores", "no_speech_prob")
            return [SimpleNamespace(**{name: getattr(result, name) for name in fields}) for result in results]

        return get_or_compute((self._identity, hash_array(encoded), prompts, options), compute_results)

    def align(self, encoded, *arguments):
        def compute_results():
            results = self._load().align(encoded, *arguments)
            return [SimpleNamespace(text_token_probs=result.text_token_probs) for result in results]

        return get_or_compute((self._identity, hash_array(np.array(encoded)), arguments), compute_results)


@contextmanager
def cache_inference():
    """For the models that are loaded within it."""
    with (
        mock.patch.object(piper_model, "open_onnx_session", CachedVoiceNetwork),
        mock.patch.object(ctranslate2.models, "Whisper", CachedWhisper),
    ):
        yield
