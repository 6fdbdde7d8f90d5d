"""WebSocket and MQTT behaviour beyond the conformance suite. `client` is parametrized over both."""

import threading

import numpy as np
import pytest
from websockets.exceptions import ConnectionClosed

from gateway.locales import LANGUAGES
from gateway.locales.normalization import normalize_transcript
from gateway.speech.codecs import PacketDecoder, PacketEncoder
from tests.support import audio_samples
from tests.support.daemon_process import TIMEOUT_SECONDS, wait_until
from tests.support.gate import gate_reply
from tests.support.transcription import transcribe_samples, with_fake_and_real_engines
from tests.support.voice_clients import MqttClient, WebSocketClient

EN = LANGUAGES["en"]
STORY = [
    f"This is sentence number {word} of a long story. " for word in ("one", "two", "three", "four", "five")
]


@pytest.fixture(params=[WebSocketClient, MqttClient])
def client(request, hub, device):
    with request.param(hub, device) as connected:
        yield connected


def create_question():
    return audio_samples.make_utterance("Why is the sky blue?")


@pytest.mark.integration
def test_connection_carries_multiple_turns_with_their_ids(client, fake_ollama):
    client.disable_pacing()
    client.send("from_the_future", what=1)
    fake_ollama.script = [["Because of the air."], ["Yes."]]
    first = client.run_push_to_talk_turn(create_question(), turn=7, unknown_field=True)
    assert [message["type"] for message in first.messages] == [
        "transcript",
        "reply",
        "audio",
        *["reply"] * (len(first.messages) - 4),
        "done",
    ]
    assert {message["turn"] for message in first.messages} == {7}
    assert normalize_transcript(first.transcript) == "why is the sky blue"
    assert first.reply == "Because of the air."
    assert first.last_message["route"] == "chat"
    assert {"asr", "route", "first_token", "tts", "first_sound", "total"} <= set(
        first.last_message["timings"]
    )
    second = client.run_text_turn("Is that so?", turn="b")
    assert (second.reply, second.last_message["turn"]) == ("Yes.", "b")
    client.start(turn="old")
    client.send("cancel")
    assert client.receive_response().last_message["turn"] == "old"


@with_fake_and_real_engines
def test_opus_is_supported_in_both_directions(hub, device, client, fake_ollama, engines):
    fake_ollama.script = [["The weather is lovely today."]]
    encoder = PacketEncoder("opus", 16000, 16000)
    packets = [packet for part in (create_question(), None) for packet, _ in encoder.encode(part)]
    response = client.disable_pacing().run_push_to_talk_turn(packets, codec="opus")
    assert normalize_transcript(response.transcript) == "why is the sky blue"
    assert response.get_messages("audio")[0]["codec"] == "opus"
    decoder = PacketDecoder("opus", 16000)
    decoded = np.concatenate([decoder.decode(packet) for packet in response.packets])
    assert transcribe_samples(hub, device, decoded) == "the weather is lovely today"


@pytest.mark.integration
def test_odd_length_pcm_frames_are_transcribed(client):
    frames = audio_samples.split_frames(create_question(), 333)
    response = client.disable_pacing().run_push_to_talk_turn(frames)
    assert normalize_transcript(response.transcript) == "why is the sky blue"


@with_fake_and_real_engines
def test_tts_omits_reasoning_and_markup_and_keeps_final_words(hub, device, client, fake_ollama, engines):
    fake_ollama.script = [
        [
            "<thi",
            "nk>hidden elephant</th",
            "ink>",
            "**Good** morning [[to]] you. 🎉 ",
            "The last word is window",
        ]
    ]
    response = client.disable_pacing().run_text_turn("Tell me a joke")
    decoded = transcribe_samples(hub, device, response.samples)
    assert decoded == "good morning to you the last word is window"


@pytest.mark.integration
def test_empty_reply_produces_spoken_error(hub, device, client, fake_ollama):
    fake_ollama.script = [[]]
    response = client.disable_pacing().run_text_turn("Tell me a joke")
    assert response.last_message["code"] == "empty_reply"
    assert transcribe_samples(hub, device, response.samples) == normalize_transcript(
        EN.failures["empty_reply"]
    )


@pytest.mark.integration
def test_audio_starts_while_llm_is_streaming(client, fake_ollama):
    fake_ollama.script = [gate_reply("Well, ", "let ", resume := threading.Event(), "me think.")]
    client.send("text", text="Tell me a joke")
    assert client.receive_response(until=["packet"]).reply == "Well,"
    resume.set()


@pytest.mark.integration
def test_interruption_truncates_history_to_played_text(hub, client, fake_ollama):
    fake_ollama.script = [STORY]
    client.send("text", text="Tell me a story")
    story = client.receive_response(until=["packet"])
    while len(story.samples) < 1.2 * 16000:
        client.receive_response(until=["packet"], response=story)
    hub.advance_time(1.2)
    client.start()
    assert client.receive_response().last_message["cancelled"]
    client.stream_audio(create_question())
    client.stop()
    client.receive_response()
    assert fake_ollama.prompt[1].startswith("This is") and "".join(STORY).startswith(fake_ollama.prompt[1])
    assert "three" not in fake_ollama.prompt[1]


@pytest.mark.integration
def test_played_message_truncates_history(client, fake_ollama):
    fake_ollama.script = [STORY]
    client.disable_pacing().run_text_turn("Tell me a story", turn="story")
    client.send("played", turn="story", ms=1500)
    client.run_text_turn("Why is the sky blue?")
    assert fake_ollama.prompt[1].startswith("This is") and "two" not in fake_ollama.prompt[1]


@pytest.mark.parametrize(
    ("send", "code"),
    [
        (lambda client: client.send("start", codec="mp3"), "bad_request"),
        (lambda client: client.send("text", text="a " * 5000), "too_large"),
        (lambda client: (client.start(codec="opus"), client.stream_audio([b"\xff" * 5])), "bad_audio"),
        (lambda client: (client.start(), client.stream_audio([bytes(32000)] * 121)), "audio_too_long"),
    ],
)
@pytest.mark.integration
def test_invalid_input_returns_error_code_and_next_turn_succeeds(client, send, code):
    send(client.disable_pacing())
    assert client.receive_response().last_message["code"] == code
    assert client.run_text_turn("Tell me a joke").reply == "All right."


@pytest.mark.integration
def test_filler_phrase_is_excluded_from_first_sound_timing(client, fake_cloud):
    fake_cloud.script = [gate_reply(resume := threading.Event(), 0.8, "It is sunny.")]
    client.disable_pacing().send("text", text="What's the weather tomorrow?")
    response = client.receive_response(until=["packet"])  # the filler phrase, after 1 s
    resume.set()
    client.receive_response(response=response)
    assert [message["text"] for message in response.get_messages("holding")] == [EN.phrases["filler"]]
    assert response.reply == "It is sunny."
    assert response.last_message["timings"]["first_sound"] > 1800


@pytest.mark.integration
def test_new_websocket_replaces_open_connection(hub, device):
    with WebSocketClient(hub, device) as old, WebSocketClient(hub, device) as new:
        assert new.disable_pacing().run_text_turn("Tell me a joke").reply == "All right."
        assert old.receive_response().last_message["code"] == "replaced"
        with pytest.raises(ConnectionClosed):
            old.receive_message(TIMEOUT_SECONDS)
    wait_until(lambda: f"device {device.id} disconnected" in hub.log)
    logged_events = [line.split()[-1] for line in hub.log.splitlines() if device.id in line]
    assert logged_events == ["connected", "disconnected"]


@pytest.mark.integration
def test_reminder_is_redelivered_after_cancelled_playback(hub, device):
    hub.get_reply(device, "Remind me in one second to feed the goldfish")
    hub.advance_time(2.5)
    with WebSocketClient(hub, device) as client:
        client.receive_response(until=["packet"])
        client.send("cancel")
        assert client.receive_response().last_message["cancelled"]
    with WebSocketClient(hub, device).disable_pacing() as client:
        assert "goldfish" in client.receive_response().reply


@pytest.mark.integration
def test_chinese_text_gets_chinese_reply_on_english_device(hub, device):
    assert hub.get_reply(device, "現在幾點").startswith("现在是")
