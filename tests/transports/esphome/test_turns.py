"""ESPHome-specific turn behaviour. The conformance suite covers what all transports share."""

import threading

import httpx
import pytest

from tests.support import audio_samples
from tests.support.daemon_process import wait_until
from tests.support.esphome_simulator import EnrolledEsphomeSimulator
from tests.support.transcription import transcribe_samples

pytestmark = pytest.mark.integration


ASR_EVENTS = ["RUN_START", "STT_START", "STT_VAD_START", "STT_VAD_END", "STT_END", "INTENT_START"]
URL_TTS_EVENTS = ["INTENT_PROGRESS", "INTENT_END", "TTS_START", "TTS_END", "RUN_END"]
IN_BAND_TTS_EVENTS = ["TTS_START", "TTS_END", "TTS_STREAM_START", "INTENT_END", "TTS_STREAM_END", "RUN_END"]
QUESTION = "What is the capital of Australia?"


def fetch_status(url):
    return httpx.get(url, trust_env=False).status_code


def get_timer_events(simulator):
    return [kind for kind, _ in simulator.timers]


@pytest.mark.parametrize(
    ("kind", "output_format", "events"),
    [
        ("url", ("flac", 48000, 1), URL_TTS_EVENTS),
        ("old", ("mp3", 44100, 2), URL_TTS_EVENTS),
        ("speaker", ("", 0, 0), IN_BAND_TTS_EVENTS),
    ],
)
def test_voice_turn_returns_audio_reply(hub, device, fake_ollama, kind, output_format, events):
    fake_ollama.script = [["Good morning, everyone."]]
    with EnrolledEsphomeSimulator(hub, device, kind, output_format=output_format) as simulator:
        simulator.start("auto")
        simulator.stream_audio(audio_samples.make_utterance(QUESTION, 1))
        response = simulator.receive_response()
    assert simulator.events == ASR_EVENTS + events
    assert response.transcript == QUESTION
    assert transcribe_samples(hub, device, response.samples) == "good morning everyone"


@pytest.mark.parametrize("kind", ["url", "speaker"])
def test_audio_starts_before_reply_is_complete(hub, device, fake_ollama, kind):
    audio_received = threading.Event()

    def generate_reply(_):
        yield "Let me think. It "
        audio_received.wait(60)
        yield "is Paris."

    fake_ollama.script = [generate_reply]
    with EnrolledEsphomeSimulator(hub, device, kind) as simulator:
        simulator.send("text", text=QUESTION)
        simulator.receive_response(until=["packet"])
        assert "INTENT_END" not in simulator.events
        audio_received.set()
        assert simulator.receive_response().reply == "Let me think. It is Paris."


def test_audio_url_expires_after_playback(hub, device):
    with EnrolledEsphomeSimulator(hub, device) as simulator:
        simulator.send("text", text=QUESTION)
        simulator.receive_response(until=["packet"])
        assert fetch_status(simulator.urls[0].rpartition("/")[0] + "/" + "a" * 32 + ".flac") == 404
        simulator.receive_response()
        wait_until(lambda: fetch_status(simulator.urls[0]) == 404)
        simulator.run_text_turn(QUESTION)
    assert simulator.urls[0] != simulator.urls[1]
    assert not any(url.rpartition("/")[2] in hub.log for url in simulator.urls)


def test_silent_follow_up_is_not_an_error(hub, device, fake_ollama):
    fake_ollama.script = [["Which one?"]]
    with EnrolledEsphomeSimulator(hub, device) as simulator:
        simulator.follows_up = True
        assert simulator.run_text_turn("Tell me a joke.").last_message["listen"]
        wait_until(lambda: simulator.state == "listening")
        simulator.stream_audio(audio_samples.make_silence(9))
        assert simulator.receive_response().messages == [{"type": "done"}]
        button_turn = simulator.run_push_to_talk_turn(audio_samples.make_silence(1))
    assert button_turn.last_message["code"] == "no_speech" and button_turn.packets


def test_unfetched_confirmation_prompt_cannot_be_confirmed(hub, device):
    with EnrolledEsphomeSimulator(hub, device, "old") as simulator:
        simulator.fetches = False
        assert simulator.run_text_turn("Forget all about my garden.").reply.endswith("Shall I go ahead?")
        response = simulator.run_text_turn("Yes, please.")
    assert response.transcript == "Yes, please." and "I did nothing" in response.reply
    assert hub.run_json("trace")["calls"] == []


def test_confirmation_prompt_counts_as_played_within_player_buffer(hub, device):
    with EnrolledEsphomeSimulator(hub, device, "old") as simulator:
        simulator.early_finish_seconds = 0.6
        simulator.run_text_turn("Forget all about my garden.")
        simulator.fetches = False
        reply_text = simulator.run_text_turn("Yes, please.").reply
    assert reply_text in ("I had nothing about that.", "Okay, I've forgotten that.")  # the hub is shared


def test_hub_detects_wake_word_for_device_without_detector(hub, device):
    with EnrolledEsphomeSimulator(hub, device, "speaker") as simulator:
        simulator.start("wake")
        simulator.stream_audio(
            audio_samples.make_utterance("Why is the sky blue?", 1.5, "Hey Jarvis, tell me a joke.", 1)
        )
        assert simulator.receive_response().transcript.lower().startswith("tell me a joke")
    assert simulator.events[:4] == ["RUN_START", "WAKE_WORD_START", "WAKE_WORD_END", "STT_START"]


def test_first_device_wins_duplicate_wake_word(hub, device):
    with EnrolledEsphomeSimulator(hub, device) as first, EnrolledEsphomeSimulator(hub, device) as second:
        speech = audio_samples.make_utterance(QUESTION, 1)
        for simulator in (first, second):
            simulator.start(wake_word="okay nabu")
        for simulator in (first, second):
            simulator.stream_audio(speech)
        assert second.receive_response().last_message["code"] == "duplicate_wake_up_detected"
        assert first.receive_response().reply == "All right."


def test_timer_is_mirrored_across_pause_reconnect_and_cancel(hub, device):
    with EnrolledEsphomeSimulator(hub, device, "old") as simulator:
        simulator.fetches = False
        simulator.run_text_turn("Set a timer for ten minutes.")
        started = wait_until(lambda: simulator.timers)[0][1]
        assert (started.total_seconds, started.is_active) == (600, True)
        hub.get_reply(device, "Pause the timer")
        assert not wait_until(lambda: simulator.timers[1:])[0][1].is_active
        simulator.drop_connections()
        wait_until(lambda: simulator.timers[2:])
        hub.get_reply(device, "Set a timer for five minutes")  # set on another device, so not mirrored
        hub.get_reply(device, "Cancel all timers")
        wait_until(lambda: simulator.timers[3:])
    assert get_timer_events(simulator) == ["STARTED", "UPDATED", "STARTED", "CANCELLED"]
    assert {timer.timer_id for _, timer in simulator.timers} == {started.timer_id}


@pytest.mark.parametrize("kind", ["url", "speaker"])
def test_expired_timer_sends_finished_event(hub, device, kind):
    with EnrolledEsphomeSimulator(hub, device, kind) as simulator:
        simulator.fetches = False
        simulator.send("text", text="Set a timer for two seconds.")
        if kind == "url":
            simulator.receive_response()
            simulator.fetches = True
            assert "timer" in simulator.receive_response().get_messages("announce")[0]["text"]
        wait_until(lambda: get_timer_events(simulator)[-1:] == ["FINISHED"])
        assert "CANCELLED" not in get_timer_events(simulator)


def test_unfetched_announcement_stays_queued(hub, device):
    with EnrolledEsphomeSimulator(hub, device) as simulator:
        simulator.fetches = False
        hub.get_reply(device, "Remind me in one second to feed the cat")
        assert "feed the cat" in simulator.receive_response().get_messages("announce")[0]["text"]
        wait_until(lambda: fetch_status(simulator.urls[0]) == 404)
    assert "feed the cat" in hub.get_reply(device, "What time is it?")
