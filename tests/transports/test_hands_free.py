"""Hub-side endpointing, wake word detection and barge-in.

The system tests are those whose result depends on the real VAD, wake word or ASR model.
"""

import numpy as np
import pytest

from gateway.locales.normalization import normalize_transcript
from tests.support import audio_samples
from tests.support.voice_clients import WebSocketClient

STORY = ["This is one more sentence of a very long story. "] * 8


@pytest.fixture
def client(hub, device):
    with WebSocketClient(hub, device) as socket:
        yield socket


def run_auto_turn(client, samples, **options):
    client.start("auto")
    client.stream_audio(samples, **options)
    return client.receive_response()


@pytest.mark.system
@pytest.mark.parametrize(
    "noise",
    [
        lambda: audio_samples.make_silence(2),
        audio_samples.make_cough,
        lambda: audio_samples.make_fan_noise(3),
        lambda: audio_samples.make_babble(4),
    ],
)
@pytest.mark.parametrize("mode", ["push", "auto"])
def test_noise_produces_no_transcript_llm_call_or_history(client, fake_ollama, noise, mode):
    client.disable_pacing()
    response = (
        client.run_push_to_talk_turn(noise())
        if mode == "push"
        else run_auto_turn(client, np.concatenate([noise(), audio_samples.make_silence(9)]))
    )
    assert (response.last_message["code"], response.transcript, fake_ollama.requests) == ("no_speech", "", [])
    client.run_text_turn("Tell me a joke")
    assert fake_ollama.prompt == ["Tell me a joke"]


@pytest.mark.system
def test_mid_sentence_pause_does_not_end_turn(client):
    response = run_auto_turn(
        client.disable_pacing(), audio_samples.make_utterance("Set a timer for,", 0.7, "ten minutes.", 2)
    )
    assert normalize_transcript(response.transcript).replace("ten", "10") == "set a timer for 10 minutes"
    assert client.is_quiet()


@pytest.mark.system
def test_background_noise_does_not_delay_endpointing(client):
    """Speech that starts 1 s later is not part of the turn."""
    samples = audio_samples.make_utterance("Why is the sky blue?", 1.0, "Elephants are large.", 1)
    response = run_auto_turn(
        client.disable_pacing(), samples + audio_samples.make_fan_noise(len(samples) / 16000)
    )
    assert normalize_transcript(response.transcript) == "why is the sky blue"


@pytest.mark.integration
def test_speculative_reply_is_discarded_when_speech_resumes(client, fake_ollama):
    fake_ollama.script = [
        lambda body: [f"You said {len(body['messages'][-1]['content'].split())} words."]
    ] * 4
    client.disable_pacing().start("push")
    client.stream_audio(audio_samples.make_utterance("Tell me a joke.", 0.3), real_time=True)
    while not fake_ollama.requests:
        client.stream_audio(audio_samples.make_silence(0.1), real_time=True)
    assert client.is_quiet(0.3)
    client.stream_audio(audio_samples.make_utterance("About a purple elephant."))
    client.stop()
    assert client.receive_response().reply == "You said 8 words."
    client.run_text_turn("Why is the sky blue?")
    assert len(fake_ollama.prompt) == 3


@pytest.mark.integration
def test_speculative_generation_sends_no_cloud_request(hub, device, client, fake_cloud):
    client.start("push")
    client.stream_audio(
        audio_samples.make_utterance("Search the web for a boiler service.", 1.5), real_time=True
    )
    client.send("cancel")
    assert client.receive_response().last_message["cancelled"]
    assert fake_cloud.requests == []


@pytest.mark.system
def test_request_may_follow_wake_word_with_or_without_pause(client, fake_ollama):
    client.disable_pacing().start("wake", turn="first")
    client.stream_audio(audio_samples.make_utterance("Why is the sky blue?", 1.5))
    assert client.is_quiet(1)
    client.stream_audio(audio_samples.make_utterance("Hey Jarvis, what time is it?", 1))
    response = client.receive_response()
    assert response.messages[0] == {"type": "listening", "turn": "first"}
    assert normalize_transcript(response.transcript) == "what time is it"
    assert response.last_message["route"] == "command"
    client.stream_audio(audio_samples.make_utterance(1, "Hey Jarvis.", 1.5, "Tell me a joke.", 1))
    assert normalize_transcript(client.receive_response().transcript) == "tell me a joke"


@pytest.mark.integration
def test_loudest_device_wins_wake_word_arbitration(hub, client):
    samples = audio_samples.make_utterance(1, "Hey Jarvis, what time is it?", 1)
    with WebSocketClient(hub, hub.add_device()) as far_client:
        hub.advance_time(1)  # past the arbitration window of any earlier test
        far_client.start("wake")
        client.disable_pacing().start("wake")
        # Send from one thread, so that scheduling cannot skew the two streams.
        for far_frame, near_frame in zip(
            audio_samples.split_frames(samples // 3), audio_samples.split_frames(samples), strict=True
        ):
            far_client.stream_audio([far_frame])
            client.stream_audio([near_frame], real_time=True)
        assert client.receive_response().last_message["route"] == "command"
        assert far_client.is_quiet()


@pytest.mark.integration
def test_follow_up_needs_no_wake_word(client, fake_ollama):
    # Speculative generation makes several requests per turn, so the reply depends on the history length.
    fake_ollama.script = [lambda body: ["Which one?" if len(body["messages"]) == 2 else "Fine."]] * 9
    client.start("wake")
    client.stream_audio(audio_samples.make_utterance(1, "Hey Jarvis, tell me a joke.", 1), real_time=True)
    question = client.receive_response()
    assert question.last_message.get("listen"), question.messages
    client.receive_response(until=["listening"])
    client.stream_audio(audio_samples.make_utterance("The one about the elephant.", 1))
    assert normalize_transcript(client.receive_response().transcript) == "the one about the elephant"
    client.stream_audio(audio_samples.make_utterance("Why is the sky blue?", 1))
    assert client.is_quiet(1.5)


@pytest.mark.parametrize(
    ("mode", "abilities", "interruption", "interrupts"),
    [
        pytest.param("wake", [], "Hey Jarvis, what time is it?", True, marks=pytest.mark.system),
        pytest.param("auto", ["echo_cancellation"], "What time is it?", True, marks=pytest.mark.system),
        pytest.param("auto", [], "What time is it?", False, marks=pytest.mark.integration),
    ],
)
def test_barge_in_requires_wake_word_or_echo_cancellation(
    client, fake_ollama, mode, abilities, interruption, interrupts
):
    fake_ollama.script = [STORY] * 3  # speculative generation may consume some
    client.send("hello", abilities=abilities)
    client.start(mode)
    client.stream_audio(
        audio_samples.make_utterance(1, ("Hey Jarvis, " if mode == "wake" else "") + "tell me a story.", 0.5),
        real_time=True,
    )
    client.receive_response(until=["packet"])
    client.stream_audio(audio_samples.make_utterance(0.5, interruption, 1), real_time=True)
    if not interrupts:
        client.send("cancel")
    assert client.receive_response().last_message["cancelled"]
    if interrupts:
        assert normalize_transcript(client.receive_response().transcript) == "what time is it"
    else:
        assert client.is_quiet()


@pytest.mark.system
def test_person_names_are_asr_hotwords(create_hub):
    hub = create_hub().start()
    device = hub.add_device()
    audio = audio_samples.encode_file(audio_samples.make_utterance("Send a message to Kathryn Smyth.", 0.3))
    assert "Kathryn Smyth" not in hub.transcribe_audio(device, audio)
    hub.run("person", "add", "Kathryn Smyth")
    assert "Kathryn Smyth" in hub.transcribe_audio(device, audio)
