"""Fetches the tests' models ahead, in parallel. A test that needs one meanwhile waits for its cache lock."""

import signal
from concurrent.futures import ThreadPoolExecutor

from gateway.core import model_catalogue
from tests.support import audio_samples, external_processes

SPEECH_MODELS = {
    model_catalogue.EMBEDDING_MODEL: "encoder",
    "whisper-base": "whisper",
    "en_US-ljspeech-medium": "voice",
    audio_samples.SPEAKER: "voice",
}

if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that Ollama is stopped too
    with ThreadPoolExecutor(len(SPEECH_MODELS)) as pool:
        list(pool.map(audio_samples.ensure_model, SPEECH_MODELS.values(), SPEECH_MODELS))
    with external_processes.run_ollama(external_processes.CHAT_MODEL, external_processes.TOOL_MODEL):
        pass
