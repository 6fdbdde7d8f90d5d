from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gateway.speech.vad import SileroModel, VoiceActivityDetector
from tests.support import audio_samples

pytestmark = pytest.mark.integration

THREADS = Path("/proc/self/task")


def test_vad_detects_speech_without_starting_threads(real_speech):
    samples = audio_samples.make_utterance("Why is the sky blue?")

    def run_vad():
        initial_threads = set(THREADS.iterdir())
        return VoiceActivityDetector(SileroModel()).feed(samples), set(THREADS.iterdir()) - initial_threads

    with ThreadPoolExecutor(1) as executor:  # OpenMP keeps a thread pool per calling thread
        frames, new_threads = executor.submit(run_vad).result()
    assert (frames[0].speech_started, frames[-1].speech_started, new_threads) == (False, True, set())
