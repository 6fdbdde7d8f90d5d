from pathlib import Path

import numpy as np
import pytest
from piper_tts import PiperVoice, SynthesisConfig

from gateway.core.paths import DataPaths
from gateway.deploy import model_checksums, models
from gateway.speech.tts import piper, piper_model
from gateway.speech.tts.streaming import StreamingTtsEngine, SynthesisInput
from tests.support import audio_samples
from tests.support.daemon_process import create_deterministic_voice
from tests.support.inference_cache import cache_inference

pytestmark = pytest.mark.integration

VOICE_NAME = "en_US-ljspeech-medium"
DETERMINISTIC_CONFIG = SynthesisConfig(noise_scale=0, noise_w_scale=0, normalize_audio=False)
LONG_TEXT = "When the air cools its water gathers on specks of dust and falls to the ground as rain"


@pytest.mark.parametrize("name", [VOICE_NAME, audio_samples.SPEAKER])
def test_chunked_decoding_matches_unsplit_model(name):
    unsplit = PiperVoice.load(model := audio_samples.ensure_model("voice", name) / f"{name}.onnx")
    session = piper_model.load_session(model)
    assert isinstance(session, piper_model.ChunkedSession)
    for text in ("Yes", LONG_TEXT[:26], LONG_TEXT[:30], LONG_TEXT):  # one chunk, about one, and several
        [expected], [actual] = (
            voice.synthesize(text, DETERMINISTIC_CONFIG)
            for voice in (unsplit, PiperVoice(session, unsplit.config))
        )
        np.testing.assert_allclose(actual.audio_float_array, expected.audio_float_array, atol=1e-5)


def test_setup_splits_only_cached_voice_and_replaces_split_without_durations(tmp_path):
    paths = DataPaths(tmp_path, tmp_path / "cache")
    cached, user_defined = paths.cache / "models" / VOICE_NAME, tmp_path / VOICE_NAME
    for directory in (cached, user_defined):
        directory.mkdir(parents=True)
        (directory / "a.onnx").write_bytes(
            (audio_samples.ensure_model("voice", VOICE_NAME) / f"{VOICE_NAME}.onnx").read_bytes()
        )
    (old_split := piper_model.get_split_directory(cached / "a.onnx")).mkdir()
    (old_split / "encoder.onnx").write_text("from an earlier release")
    model_checksums.write_checksums(cached)
    for directory in (cached, user_defined):
        models.ensure_model(paths, directory)
    assert piper_model.has_durations(cached / "a.onnx")
    assert model_checksums.find_corrupt_file(cached) is None
    assert not piper_model.get_split_directory(user_defined / "a.onnx").exists()


@pytest.fixture(scope="module")
def engine():
    with cache_inference():
        engine = piper.load_engine(Path(create_deterministic_voice()), "en")
    assert isinstance(engine, StreamingTtsEngine)
    return engine


def join_windows(engine, source):
    return np.concatenate([window.samples for window in engine.stream_audio(source, 1, 10)])


def test_streamed_windows_equal_whole_sentence_and_report_remaining_audio(engine, monkeypatch):
    text = "The garden is lovely today."
    expected = engine.synthesize_text(text)
    monkeypatch.setattr(engine, "_choose_window_frames", lambda _: 40)
    windows = list(engine.stream_audio(SynthesisInput(text), 1, 0))
    assert len(windows) > 2
    np.testing.assert_allclose(np.concatenate([window.samples for window in windows]), expected, atol=100)
    remaining_counts = len(expected) - np.cumsum([len(window.samples) for window in windows])
    assert [round(window.remaining_seconds * engine.rate) for window in windows] == list(remaining_counts)


def test_chunks_with_context_last_as_long_as_whole_sentence(engine):
    first = join_windows(engine, SynthesisInput("The garden", "", "is lovely."))
    second = join_windows(engine, SynthesisInput("is lovely.", "The garden"))
    whole_length = len(join_windows(engine, SynthesisInput("The garden is lovely.")))
    assert len(first) + len(second) == pytest.approx(whole_length, rel=0.05)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (SynthesisInput("I need a", "", "cat"), "aɪ nˈiːd ɐ "),  # not the letter
        (SynthesisInput("go to", "I", "bed"), "ɡˌəʊ tə "),  # not "two"
        (SynthesisInput("ran out", "", "of milk"), "ɹˈan ˈaʊt "),  # eSpeak merges "out of"
        (SynthesisInput("of milk.", "ran out"), "ɒv mˈɪlk."),
    ],
)
def test_chunk_is_phonemized_in_context_without_its_neighbours(engine, source, expected):
    _, spoken, _ = engine._phonemize_input(source)
    assert "".join(spoken) == expected


@pytest.mark.parametrize("source", [SynthesisInput(""), SynthesisInput("", "ran out", "of")])
def test_text_without_phonemes_gives_empty_audio(engine, source):
    assert not len(join_windows(engine, source))
