"""Invariants of the events sent to an ESPHome device, under any message order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.core.errors import ErrorCode
from gateway.pipeline.events import FillerPhrase, ReplyChunk, Transcript, TurnCompleted, TurnFailed
from gateway.pipeline.playback import AudioFormat, ListeningStarted
from gateway.transports.esphome.event_translator import EventTranslator

pytestmark = pytest.mark.unit


MESSAGES = st.sampled_from(
    [
        ListeningStarted(),
        Transcript("hello"),
        FillerPhrase("Wait."),
        ReplyChunk("é" * 3000),
        AudioFormat("pcm16", 16000),
    ]
)


TERMINAL_EVENTS = st.sampled_from(
    [
        TurnCompleted("chat", {}),
        TurnCompleted("chat", {}, listen=True),
        TurnCompleted(None, {}, True),
        TurnFailed(ErrorCode.NO_SPEECH, "None."),
    ]
)


@given(
    st.sampled_from([None, "http://hub/a"]),
    st.booleans(),
    st.lists(MESSAGES),
    TERMINAL_EVENTS,
    st.lists(TERMINAL_EVENTS),
)
def test_run_ends_once_and_closes_its_tts_stream(url, awaits_wake_word, messages, end, late_events):
    translator = EventTranslator(url, awaits_wake_word=awaits_wake_word)
    events = translator.start_run() + [
        event for message in (*messages, end, *late_events) for event in translator.translate_message(message)
    ]
    kinds = [event.kind for event in events]
    assert kinds.index("RUN_END") == len(kinds) - 1
    assert kinds.count("TTS_STREAM_START") == kinds.count("TTS_STREAM_END") <= 1
    assert not (translator.has_audio and "ERROR" in kinds)
    assert not translator.has_audio or kinds.index("STT_VAD_END") < kinds.index("INTENT_END")
    assert all(0 < len(value) <= 1000 for event in events for value in event.data.values())
