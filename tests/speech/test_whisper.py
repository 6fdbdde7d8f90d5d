"""The Whisper engine with the real model, and with scripted results for its rare failures."""

import re
from types import SimpleNamespace

import numpy as np
import pytest

from gateway.core.errors import HearthError
from gateway.speech.asr import AsrHints
from gateway.speech.asr.whisper import WhisperEngine
from gateway.speech.codecs import SAMPLE_RATE_HZ
from tests.support import audio_samples
from tests.support.inference_cache import cache_inference

pytestmark = [pytest.mark.integration, pytest.mark.usefixtures("real_speech")]

SPEAKER = "en_US-ljspeech-medium"  # the other voices babble on a single word


@pytest.fixture(scope="module")
def engine():
    with cache_inference():
        return WhisperEngine(audio_samples.ensure_model("whisper", "whisper-base"))


def decode_speech(engine, samples, language="en", **hints):
    stream = engine.open_stream(language, AsrHints(**hints))
    stream.feed(samples)
    return stream.decode_speech()


def make_speech(text):
    speech = audio_samples.synthesize_speech(text, SPEAKER)
    return np.concatenate([audio_samples.make_silence(0.3), speech, audio_samples.make_silence(0.2)])


def split_words(text):
    return re.findall(r"\w+", text.lower())


@pytest.mark.parametrize("text", ["Stop.", "Yes.", "Next.", "Snooze.", "No, no, no."])
def test_word_is_transcribed_as_often_as_it_is_spoken(engine, text):
    assert split_words(decode_speech(engine, make_speech(text)).text) == split_words(text)


def test_noise_has_no_transcript(engine):
    for noise in (audio_samples.make_cough(), audio_samples.make_fan_noise(1.5), np.zeros(8000, np.int16)):
        assert decode_speech(engine, noise).text == ""


def test_quiet_speech_with_a_wake_word_is_transcribed(engine):
    speech = make_speech("Okay Nabu, set a timer.") // 50
    assert split_words(decode_speech(engine, speech, wake_word="Okay Nabu").text)[-4:] == [
        "nabu",
        "set",
        "a",
        "timer",
    ]


def test_scorer_prefers_the_spoken_text_and_locates_a_wrong_word(engine):
    hypothesis = decode_speech(engine, make_speech(text := "Lock the front door."))
    assert hypothesis.text == hypothesis.scorer.list_alternatives()[0] == text
    assert 0.5 < hypothesis.confidence < 1
    spoken, wrong, mandarin = hypothesis.scorer.score_texts([text, "Lock the garage door.", "关掉霓虹灯。"])
    assert spoken.log_probability > wrong.log_probability + 5
    assert min(wrong.words, key=lambda word: word.probability).text == "garage"
    assert [word.text for word in spoken.words] == text.split()
    assert "".join(word.text for word in mandarin.words) == mandarin.text and len(mandarin.words) > 3


@pytest.fixture
def script_results(engine, monkeypatch):
    """Replace the network by one that outputs the given texts, or (text, score) pairs. Return its prompts."""
    model, prompts, texts = engine._model, [], []

    def generate(encoded, batch, *, max_length, **options):
        prompts.append(model.decode_tokens(batch[0]).strip())
        text, score = result if isinstance(result := texts.pop(0), tuple) else (result, -0.1)
        tokens = model.tokenize_text(text)[: min(max_length // 2, max_length - len(batch[0]) + 1)]
        return [SimpleNamespace(sequences_ids=[tokens], scores=[score], no_speech_prob=0.01)]

    network = SimpleNamespace(n_mels=80, is_multilingual=False, encode=lambda mel: mel, generate=generate)
    monkeypatch.setattr(model, "network", network)
    return lambda *results: texts.extend(results) or prompts


@pytest.mark.parametrize(
    ("results", "expected", "is_confident"),
    [
        (["Stop. Stop.", "Stop."], "Stop.", True),
        (["five five five five five"] * 2, "five five five five five", True),
        (["The PIN is 77777.", "The PIN is 7777."], "The PIN is 7777.", True),
        (["Next. " * 50] * 2, "Next.", False),
    ],
)
def test_repetition_is_decided_by_a_second_decode(engine, script_results, results, expected, is_confident):
    prompts = script_results(*results)
    hypothesis = decode_speech(engine, audio_samples.make_silence(2))
    assert (hypothesis.text, hypothesis.confidence > 0.5) == (expected, is_confident)
    assert len(prompts) == len(results)


def test_annotations_are_removed_but_numbers_are_kept(engine, script_results):
    script_results("[music] Call (212) 555-0137 about my 401(k). (coughs)<|1.20|>")
    assert decode_speech(engine, audio_samples.make_silence(3)).text == "Call (212) 555-0137 about my 401(k)."


def test_prompt_holds_only_whole_hotwords(engine, script_results):
    prompts = script_results(("Hello.", -1), "Hello.")
    decode_speech(engine, audio_samples.make_silence(1), hotwords=["Aoife Ní Bhriain"] * 40)
    assert 3 < prompts[1].count("Aoife") == prompts[1].count("Bhriain,") < 40


@pytest.mark.parametrize(
    ("biased", "expected"),
    [
        (("Call Aoife.", -0.2), "Call Aoife."),
        (("Call Aoife.", -2), "Call Eva."),
        (("Tall Eva.", -0.2), "Call Eva."),
    ],
)
def test_biased_result_needs_new_hotword_and_higher_confidence(engine, script_results, biased, expected):
    prompts = script_results(("Call Eva.", -1), biased)
    assert decode_speech(engine, audio_samples.make_silence(1), hotwords=["Aoife"]).text == expected
    assert "Aoife" not in prompts[0]


def test_long_speech_is_decoded_in_windows_that_continue_the_text(engine, script_results):
    prompts = script_results("It was late.", "and cold.", "We left.")
    speech = np.full(80 * SAMPLE_RATE_HZ, 1000, np.int16)
    speech[26 * SAMPLE_RATE_HZ : 27 * SAMPLE_RATE_HZ] = speech[52 * SAMPLE_RATE_HZ : 53 * SAMPLE_RATE_HZ] = 0
    hypothesis = decode_speech(engine, speech[: 75 * SAMPLE_RATE_HZ])
    assert (hypothesis.text, hypothesis.scorer) == ("It was late and cold. We left.", None)
    assert prompts[1:] == ["It was late", "It was late and cold"]


def test_english_only_model_rejects_another_language(engine, script_results):
    with pytest.raises(HearthError, match=r"only English\. Set asr\.language_models\.zh"):
        engine.open_stream("zh", AsrHints())
