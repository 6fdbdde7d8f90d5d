"""Behaviour that every transport must have. Each request is sent as audio, to a hub in this process."""

import pytest
from websockets.exceptions import InvalidStatus

from gateway.locales.normalization import normalize_transcript
from gateway.speech.codecs import PacketDecoder
from tests.support.audio_samples import encode_file, make_utterance
from tests.support.daemon_process import TIMEOUT_SECONDS, call_operation, get_person_name
from tests.support.esphome_simulator import EnrolledEsphomeSimulator
from tests.support.transcription import with_fake_and_real_engines
from tests.support.voice_clients import TurnResponse

STORY = "This is one more sentence of a very long story. "
ENDLESS = [STORY, *["more ", 0.05] * 1000]


def send_utterance(client, text):
    samples = make_utterance(text, 0.2)
    client.start()
    client.stream_audio(samples)
    client.stop()


def run_voice_turn(client, text):
    """Run a turn, and report its playback as complete."""
    send_utterance(client.disable_pacing(), text)
    response = client.receive_response()
    assert response.last_message["type"] == "done", response.last_message
    client.send("played", ms=600_000)
    return response


def transcribe_response(hub, device, response):
    rate = next((message["rate"] for message in response.get_messages("audio")), 16000)
    samples = PacketDecoder("pcm16", rate).decode(response.samples.tobytes())
    return normalize_transcript(hub.transcribe_audio(device, encode_file(samples)))


def get_reply_text(hub, device, response):
    """The reply text, or a transcript of the reply audio if the protocol carries no text."""
    assert response.packets
    return normalize_transcript(response.reply) or transcribe_response(hub, device, response)


@with_fake_and_real_engines
def test_voice_turn_returns_transcript_and_audio(hub, device, voice_client, fake_ollama, engines):
    fake_ollama.script = [["The garden is lovely."]] * 3
    response = run_voice_turn(voice_client, "Why is the sky blue?")
    assert normalize_transcript(response.transcript) == "why is the sky blue"
    assert transcribe_response(hub, device, response) == "the garden is lovely"
    assert [normalize_transcript(text) for text in fake_ollama.prompt] == ["why is the sky blue"]


@pytest.mark.integration
def test_turn_cancelled_at_any_stage_does_not_affect_next_turn(transport, voice_client, fake_ollama):
    def cancel_turn(response=None):
        voice_client.send("cancel")
        assert voice_client.receive_response(response=response).last_message["cancelled"]

    unfinished = make_utterance("Tell me a story about")[:-1600]
    voice_client.start()
    voice_client.stream_audio(unfinished)
    cancel_turn()

    fake_ollama.script = [ENDLESS] * 3  # speculative generation may consume some
    send_utterance(voice_client, "Tell me a story.")
    voice_client.receive_response(until=["reply", "packet"])
    cancel_turn()
    assert fake_ollama.abandoned.wait(TIMEOUT_SECONDS)

    if transport.paced:
        fake_ollama.script = [[STORY * 3]] * 3
        send_utterance(voice_client, "Tell me a story.")
        response = TurnResponse()
        while len(response.samples) < 1.5 * 16000:
            voice_client.receive_response(until=["packet"], response=response)
        cancel_turn(response)
    assert voice_client.is_quiet(0.2)

    fake_ollama.script = [["Yes."]] * 3
    next_response = run_voice_turn(voice_client, "Are you still there?")
    assert normalize_transcript(next_response.transcript) == "are you still there"
    assert 0 < len(next_response.samples) < 1.5 * 16000


@pytest.mark.integration
def test_tool_runs_only_after_voice_confirmation(hub, run_on_all_transports):
    def check_confirmation(transport, client, device):
        def is_remembered():
            options = ("--json", "--person", get_person_name(hub, device))
            return "shed" in hub.run("memory", "search", *options, input="the spare key").stdout

        hub.get_reply(device, "Remember that the spare key is in the shed")
        assert get_reply_text(hub, device, run_voice_turn(client, "Forget everything.")).endswith("go ahead")
        assert is_remembered()
        run_voice_turn(client, "Yes, please.")
        assert not is_remembered()

    run_on_all_transports(check_confirmation)


@pytest.mark.integration
def test_reminder_is_delivered_as_acknowledged(hub, device, transport, voice_client):
    def get_reply(text):
        return get_reply_text(hub, device, run_voice_turn(voice_client, text))

    acknowledgement = get_reply("Please remind me to water the garden in two seconds.")
    assert ("the next time you speak" in acknowledgement) != transport.supports_announcements, acknowledgement
    hub.advance_time(2)
    if transport.supports_announcements:
        assert "water the garden" in get_reply_text(hub, device, voice_client.receive_response())
    else:
        assert voice_client.is_quiet(0.1)
        assert any("water the garden" in get_reply("Hello there.") for _ in range(5))


@pytest.mark.integration
def test_revocation_ends_active_turn_and_rejects_new_turns(hub, device, transport, voice_client, fake_ollama):
    fake_ollama.script = [ENDLESS] * 3
    send_utterance(voice_client, "Tell me a story.")
    voice_client.receive_response(until=["reply", "packet"])
    call_operation(hub, "revoke_device", name=getattr(voice_client, "id", device.id))
    assert voice_client.receive_response(until=["error"]).last_message["code"] == transport.revoked_code
    assert fake_ollama.abandoned.wait(TIMEOUT_SECONDS)
    if transport.authenticates_on_connect:
        with pytest.raises((InvalidStatus, PermissionError)):
            transport.connect(hub, device)
        return
    try:
        send_utterance(voice_client, "Tell me a story.")
    except ConnectionError:  # the port has closed
        return
    assert voice_client.receive_response().last_message["code"] in ("revoked", "closed")


@pytest.mark.parametrize(
    "transport", ["openai", "turn", "websocket", "mqtt", "xiaozhi", "wyoming"], indirect=True
)
@pytest.mark.integration
def test_next_turn_succeeds_after_malformed_and_oversized_messages(transport, voice_client):
    for message, code in (
        ('{"type": ', transport.malformed_code),
        ("{" * transport.oversized_bytes, "too_large"),
    ):
        voice_client.disable_pacing().send_raw(message)
        assert voice_client.receive_response().last_message["code"] == code
    response = run_voice_turn(voice_client, "Are you still there?")
    assert normalize_transcript(response.transcript) == "are you still there"


@pytest.mark.integration
def test_esphome_reconnects_after_malformed_message(hub, fake_ollama):
    """ESPHome's framing cannot express an oversized message."""
    with EnrolledEsphomeSimulator(hub) as client:
        client.start()
        client.send_raw("{" * 60_000)
        assert client.receive_response().last_message["code"] == "closed"
        response = run_voice_turn(client.wait_until_subscribed(), "Are you still there?")
        assert normalize_transcript(response.transcript) == "are you still there"
