"""The Whisper ASR engine on CTranslate2. It decodes a short window instead of the usual 30 seconds."""

from pathlib import Path

import numpy as np

from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.locales import LANGUAGES
from gateway.speech.asr import AsrHints, Hypothesis
from gateway.speech.asr.repetition import has_repetition
from gateway.speech.asr.whisper_window import WhisperModel, WhisperWindow
from gateway.speech.codecs import EMPTY_SAMPLES, SAMPLE_RATE_HZ, Samples
from gateway.speech.segmentation import find_quietest_index

MAX_WINDOW_SECONDS = 30  # the window that Whisper was trained on
MIN_WINDOW_SECONDS = 10  # with less, it often misses the end of speech and repeats the text
PADDING_SECONDS = 3
RETRY_PADDING_SECONDS = 10
MAX_PENDING_SAMPLES = (MAX_WINDOW_SECONDS - PADDING_SECONDS) * SAMPLE_RATE_HZ  # more would not fit a window
MIN_SPLIT_SAMPLES = MAX_WINDOW_SECONDS // 2 * SAMPLE_RATE_HZ
COMMIT_SECONDS = 6  # speech this long is not decoded again, which keeps the final decode short
MAX_GREEDY_SECONDS = 5  # shorter speech is usually a request, whose alternatives are searched on demand
BEAM_SIZE = 3


def load_engine(model_path: Path, language: str) -> WhisperEngine:
    return WhisperEngine(model_path)


class WhisperEngine:
    def __init__(self, directory: Path) -> None:
        if not ((directory / "model.bin").is_file() and (directory / "tokenizer.json").is_file()):
            raise AdminError(f"asr.model: {directory} needs a CTranslate2 model.bin and a tokenizer.json.")
        self._model = WhisperModel(directory)

    def open_stream(self, language: str, hints: AsrHints) -> WhisperStream:
        if language != "en" and not self._model.network.is_multilingual:
            message = f"The Whisper model supports only English. Set asr.language_models.{language}."
            raise HearthError(ErrorCode.SPEECH_MODEL_MISSING, message)
        return WhisperStream(self._model, language, hints)


class WhisperStream:
    def __init__(self, model: WhisperModel, language: str, hints: AsrHints) -> None:
        self._model, self._language, self._hints = model, language, hints
        self._committed = Hypothesis("")
        self._pending: list[Samples] = [EMPTY_SAMPLES]

    def feed(self, speech: Samples) -> None:
        self._pending.append(speech)
        while sum(map(len, self._pending)) > MAX_PENDING_SAMPLES:
            speech = np.concatenate(self._pending)
            split_index = find_quietest_index(speech, MIN_SPLIT_SAMPLES, MAX_PENDING_SAMPLES)
            self._committed = self._extend_transcript(speech[:split_index])
            self._pending = [speech[split_index:]]

    def decode_speech(self) -> Hypothesis:
        speech = np.concatenate(self._pending)
        hypothesis = self._extend_transcript(speech) if len(speech) else self._committed
        if len(speech) >= COMMIT_SECONDS * SAMPLE_RATE_HZ:
            self._committed, self._pending = hypothesis, [EMPTY_SAMPLES]
        return hypothesis

    def _extend_transcript(self, speech: Samples) -> Hypothesis:
        language = LANGUAGES[self._language]
        # Whisper ends each window with a full stop, even at a mid-sentence pause.
        if not (previous_text := self._committed.text.rstrip(".")):
            wake_word = f" {self._hints.wake_word}." if self._hints.wake_word else ""
            return self._transcribe_window(speech, language.asr_prompt + wake_word)
        latest = self._transcribe_window(speech, previous_text)
        if not latest.text:
            return self._committed
        previous_text = previous_text if latest.text[0].islower() else self._committed.text
        text = previous_text + language.space + latest.text
        # It has no scorer, since no window holds all of the speech.
        return Hypothesis(text, min(self._committed.confidence, latest.confidence))

    def _transcribe_window(self, speech: Samples, context: str) -> Hypothesis:
        duration = len(speech) / SAMPLE_RATE_HZ
        beam_size = 1 if duration < MAX_GREEDY_SECONDS else BEAM_SIZE
        seconds = max(MIN_WINDOW_SECONDS, round(duration + PADDING_SECONDS))
        # A repetition is real only if it persists in a longer window, where the end of speech is clearer.
        for window_seconds in sorted({seconds, min(seconds + RETRY_PADDING_SECONDS, MAX_WINDOW_SECONDS)}):
            window = WhisperWindow(self._model, speech, window_seconds, self._language, self._hints, context)
            best = window.search_best_text(beam_size)
            if not (best.is_truncated or has_repetition(best.text)):
                break
        return Hypothesis(best.text, best.confidence, window)
