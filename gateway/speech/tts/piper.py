"""The Piper TTS engine."""

import json
import math
import sys
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

import numpy as np
from piper_tts import PhonemeType, PiperConfig, PiperVoice, SynthesisConfig

from gateway.core.errors import AdminError, ErrorCode
from gateway.locales import LANGUAGES
from gateway.locales.loader import load_locale_file
from gateway.speech.codecs import EMPTY_SAMPLES, Samples
from gateway.speech.tts import piper_model
from gateway.speech.tts.piper_model import CONTEXT_FRAMES, MAX_WINDOW_FRAMES
from gateway.speech.tts.pronunciation import insert_phonemes
from gateway.speech.tts.streaming import AudioWindow, SynthesisCost, SynthesisInput
from gateway.speech.tts.text_chunker import SENTENCE_END

TARGET_PEAK = 0.8  # of full scale, for the calibration text
SILENCE_THRESHOLD = 0.005  # of full scale, below a weak initial consonant
FADE_SECONDS = 0.003  # at both ends of a chunk, against clicks
# Appended to the voice's own trailing silence, about 0.1 s. Trimming that would cut a weak final consonant.
SENTENCE_PAUSE_SECONDS, CLAUSE_PAUSE_SECONDS = 0.2, 0.05
COST_SMOOTHING = 0.25  # the weight of a new measurement in a moving average
MIN_WINDOW_FRAMES = 16  # 0.19 s, which covers the delivery of the next window
DECODE_TIME_HEADROOM = 1.5  # a window may take this many times its estimate without an underrun
ENCODER_OVERHEAD_CHARS = 8  # the encoder's fixed cost equals that of this many characters
TYPICAL_CONTEXT_CHARS = 20  # on both sides of a chunk together
# With the voices' own 0.667, two renditions of a word differ enough to blur it at a join.
MAX_NOISE_SCALE = 0.3


def load_engine(model_path: Path, language: str) -> PiperEngine:
    """`model_path` is a Piper .onnx file, or a directory that contains one."""
    path = next(iter(sorted(model_path.glob("*.onnx"))), model_path) if model_path.is_dir() else model_path
    try:
        config = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_text("utf-8")))
    except OSError, ValueError, KeyError:
        raise AdminError(f"voice: {model_path} needs a Piper NAME.onnx with its NAME.onnx.json.") from None
    if config.phoneme_type == PhonemeType.PINYIN:
        raise AdminError(f"voice: {model_path} would download a model at run time. Choose an eSpeak voice.")
    engine_class = StreamingPiperEngine if piper_model.has_durations(path) else PiperEngine
    return engine_class(PiperVoice(piper_model.load_session(path), config), language)


class PiperEngine:
    """Synthesizes whole clauses. Blocking."""

    def __init__(self, voice: PiperVoice, language: str) -> None:
        self._voice, self._language = voice, language
        self.rate: int = voice.config.sample_rate
        # One fixed gain: Piper's per-chunk normalization would make the volume jump.
        text = LANGUAGES[language].get_error_message(ErrorCode.CLOUD_UNAVAILABLE)
        started_at = time.monotonic()
        self._gain = TARGET_PEAK / float(np.abs(self._run_model(text, 1)).max())
        self.seconds_per_character = (time.monotonic() - started_at) / len(text)

    def synthesize_text(self, text: str, speed: float = 1) -> Samples:
        started_at = time.monotonic()
        audio = self._trim_leading_silence(self._run_model(text, speed))
        if not len(audio):
            return EMPTY_SAMPLES
        cost = (time.monotonic() - started_at) / len(text)
        self.seconds_per_character = _update_average(self.seconds_per_character, cost)
        return self._convert_to_pcm(np.pad(audio, (0, self._count_pause_samples(text))))

    def _run_model(self, text: str, speed: float) -> np.ndarray:
        config = SynthesisConfig(normalize_audio=False, length_scale=self._voice.config.length_scale / speed)
        chunks = self._voice.synthesize(self._prepare_text(text), config)
        return np.concatenate([np.zeros(1, np.float32), *(chunk.audio_float_array for chunk in chunks)])

    def _prepare_text(self, text: str) -> str:
        return insert_phonemes(text.replace("[[", " "), self._language).strip()  # "[[" starts raw phonemes

    def _trim_leading_silence(self, audio: np.ndarray) -> np.ndarray:
        is_audible = np.abs(audio) * self._gain > SILENCE_THRESHOLD
        return np.asarray(audio[np.logical_or.accumulate(is_audible)])

    def _count_pause_samples(self, text: str) -> int:
        seconds = SENTENCE_PAUSE_SECONDS if SENTENCE_END.search(text) else CLAUSE_PAUSE_SECONDS
        return round(seconds * self.rate)

    def _convert_to_pcm(self, audio: np.ndarray) -> Samples:
        return np.asarray((audio * self._gain).clip(-1, 1) * 32767, np.int16)


class StreamingPiperEngine(PiperEngine):
    """Encodes a chunk together with its context, and decodes only the chunk's frames, a window at a time."""

    def __init__(self, voice: PiperVoice, language: str) -> None:
        voice.config.noise_scale = min(voice.config.noise_scale, MAX_NOISE_SCALE)
        super().__init__(voice, language)
        self._lead_in: str = load_locale_file("synthesis")[language]["lead_in"]
        self._session: piper_model.ChunkedSession = voice.session
        self._frame_seconds: float = voice.config.hop_length / self.rate
        # Moving averages. Initially, the encoder takes a sixth of the time, and a character is five frames.
        self._encode_seconds_per_character = self.seconds_per_character / 6
        self._decode_seconds_per_frame = self.seconds_per_character / 6

    def synthesize_text(self, text: str, speed: float = 1) -> Samples:
        windows = self.stream_audio(SynthesisInput(text), speed, math.inf)
        return np.concatenate([window.samples for window in windows])

    def estimate_cost(self) -> SynthesisCost:
        per_character, per_frame = self._encode_seconds_per_character, self._decode_seconds_per_frame
        encoder_seconds = (ENCODER_OVERHEAD_CHARS + TYPICAL_CONTEXT_CHARS) * per_character
        window_frames = min(self._choose_window_frames(0), MAX_WINDOW_FRAMES) + 2 * CONTEXT_FRAMES
        return SynthesisCost(
            per_character, encoder_seconds + window_frames * per_frame, per_frame / self._frame_seconds
        )

    def stream_audio(
        self, source: SynthesisInput, speed: float, slack_seconds: float
    ) -> Iterator[AudioWindow]:
        return self._generate_windows(source, speed, time.monotonic() + slack_seconds)

    def _generate_windows(
        self, source: SynthesisInput, speed: float, underrun_at: float
    ) -> Iterator[AudioWindow]:
        latent, frames = self._encode_input(source, speed)
        if not frames:
            yield AudioWindow(EMPTY_SAMPLES)
        pause_samples = 0 if source.following_text else self._count_pause_samples(source.text)
        fade = np.linspace(0, 1, round(FADE_SECONDS * self.rate))
        is_first = True
        while frames:
            size = self._choose_window_frames(underrun_at - time.monotonic())
            if len(frames) < size + MIN_WINDOW_FRAMES:  # a shorter last window would be mostly context
                size = len(frames)
            audio, frames = self._decode_window(latent, frames[:size]), frames[size:]
            if is_first:
                audio[: len(fade)] *= fade
            if not frames:
                audio[-len(fade) :] *= fade[::-1]
                audio = np.pad(audio, (0, pause_samples))
            if is_first and not source.preceding_text:
                audio = self._trim_leading_silence(audio)
            is_first = is_first and not len(audio)
            underrun_at = max(underrun_at, time.monotonic()) + len(audio) / self.rate
            remaining_seconds = len(frames) * self._frame_seconds + pause_samples / self.rate if frames else 0
            yield AudioWindow(self._convert_to_pcm(audio), remaining_seconds)

    def _encode_input(self, source: SynthesisInput, speed: float) -> tuple[np.ndarray, range]:
        """Return the latent frames of `source` with its context, and the indices of those of its text."""
        started_at, config = time.monotonic(), self._voice.config
        preceding, spoken, following = self._phonemize_input(source)
        if not spoken:
            return np.zeros(0), range(0)
        scales = config.noise_scale, config.length_scale / speed, config.noise_w_scale
        phoneme_ids = self._voice.phonemes_to_ids(preceding + spoken + following)
        latent, durations = self._session.encode_phonemes(phoneme_ids, scales)

        def count_frames(prefix: list[str]) -> int:
            # The ids of `prefix` end with padding and EOS, which are not before the cut.
            return int(durations[: len(self._voice.phonemes_to_ids(prefix)) - 2].sum())

        start = count_frames(preceding) if preceding else 0
        stop = count_frames(preceding + spoken) if following else latent.shape[2]
        char_count = len(preceding + spoken + following) + ENCODER_OVERHEAD_CHARS  # one phoneme per character
        cost = (time.monotonic() - started_at) / char_count
        self._encode_seconds_per_character = _update_average(self._encode_seconds_per_character, cost)
        return latent, range(start, stop)

    def _phonemize_input(self, source: SynthesisInput) -> list[list[str]]:
        """Return the phonemes of the preceding, the spoken and the following text."""
        texts = source.preceding_text or self._lead_in, source.text, source.following_text
        parts = [self._phonemize_words(text) for text in texts]
        # In isolation, a final "a" is the letter and a final "to" is "two". eSpeak merges some pairs of
        # words, such as "out of". If it does so across a cut, only the isolated phonemes can be divided.
        words = self._phonemize_words(" ".join(texts))
        if len(words) == sum(map(len, parts)):
            start, stop = len(parts[0]), len(parts[0]) + len(parts[1])
            parts = [words[:start], words[start:stop], words[stop:]]
        phonemes = [[phoneme for word in part for phoneme in (*word, " ")] for part in parts]
        del (phonemes[2] or phonemes[1])[-1:]  # no space follows the last word
        return phonemes

    def _phonemize_words(self, text: str) -> list[list[str]]:
        sentences = self._voice.phonemize(self._prepare_text(text))
        groups = (group for sentence in sentences for group in groupby(sentence, str.isspace))
        return [list(word) for is_space, word in groups if not is_space]

    def _choose_window_frames(self, slack_seconds: float) -> int:
        """Return as many frames as `slack_seconds` allows, but enough to cover decoding as many again."""
        if self._decode_seconds_per_frame >= self._frame_seconds:  # windows would underrun inside words
            return sys.maxsize
        cost = self._decode_seconds_per_frame * DECODE_TIME_HEADROOM
        idle_seconds = self._frame_seconds - cost
        min_real_time_frames = 2 * CONTEXT_FRAMES * cost / idle_seconds if idle_seconds > 0 else math.inf
        max_deadline_frames = slack_seconds / cost - 2 * CONTEXT_FRAMES
        return math.ceil(
            min(max(MIN_WINDOW_FRAMES, min_real_time_frames, max_deadline_frames), MAX_WINDOW_FRAMES)
        )

    def _decode_window(self, latent: np.ndarray, frames: range) -> np.ndarray:
        started_at = time.monotonic()
        audio = self._session.decode_frames(latent, frames)
        cost = (time.monotonic() - started_at) / (len(frames) + 2 * CONTEXT_FRAMES)
        self._decode_seconds_per_frame = _update_average(self._decode_seconds_per_frame, cost)
        return audio


def _update_average(average: float, measurement: float) -> float:
    return average + (measurement - average) * COST_SMOOTHING
