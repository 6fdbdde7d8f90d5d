"""Wyoming-specific behaviour. The conformance suite covers what all transports share."""

import json
import socket
import threading

import numpy as np
import pytest
from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.client import AsyncTcpClient
from wyoming.handle import Handled
from wyoming.info import Describe, Info
from wyoming.tts import Synthesize, SynthesizeChunk, SynthesizeStart, SynthesizeStop, SynthesizeVoice

from gateway.core.errors import AdminError
from gateway.speech.codecs import PacketDecoder
from tests.support import audio_samples
from tests.support.daemon_process import call_operation, get_free_port, is_listening, wait_until
from tests.support.transcription import transcribe_samples
from tests.support.wyoming_client import PCM_FORMAT, WyomingClient, WyomingTestConnection

pytestmark = pytest.mark.integration


QUESTION = "What is the capital of Australia?"
FORGET_REQUEST = "Forget all about my harpsichord"  # a topic that no other test on the shared hub uses


@pytest.fixture
def client(hub, device):
    with WyomingClient(hub, device) as wyoming_client:
        yield wyoming_client


def send_transcript(client, text, **context):
    return client.connect().send(Transcript(text, context=context)).read_until("handled", "not-handled")[-1]


async def test_wyoming_library_client_completes_voice_turn(hub, device, client, fake_ollama):
    async def exchange_events(*messages, until):
        async with AsyncTcpClient("127.0.0.1", client.port) as tcp_client:
            for message in messages:
                await tcp_client.write_event(message.event())
            events = [await tcp_client.read_event()]
            while events[-1].type != until:
                events.append(await tcp_client.read_event())
        return events

    fake_ollama.script = [["Good morning, everyone."]]
    info = Info.from_event((await exchange_events(Describe(), until="info"))[-1])
    assert "en" in info.asr[0].models[0].languages and info.handle[0].installed
    chunks = [
        AudioChunk(audio=frame, **PCM_FORMAT)
        for frame in audio_samples.split_frames(audio_samples.make_utterance(QUESTION))
    ]
    asr_events = await exchange_events(
        Transcribe(language="en-GB"), AudioStart(**PCM_FORMAT), *chunks, AudioStop(), until="transcript"
    )
    assert Transcript.from_event(asr_events[-1]).text == QUESTION
    reply = Handled.from_event((await exchange_events(Transcript(QUESTION), until="handled"))[-1]).text
    voice = SynthesizeVoice(name=info.tts[0].voices[0].name)
    start, *audio, _ = await exchange_events(Synthesize(reply, voice), until="audio-stop")
    samples = PacketDecoder("pcm16", start.data["rate"]).decode(b"".join(event.payload for event in audio))
    assert transcribe_samples(hub, device, samples) == "good morning everyone"


def test_port_accepts_only_allowed_host_and_closes_on_removal(hub, fake_ollama):
    port = get_free_port()
    hub.run_json("wyoming", "allow", "127.0.0.2", "--port", port, "--name", "Downstairs")
    assert WyomingTestConnection(port).read_until("info") == []
    connection = WyomingTestConnection(port, "127.0.0.2").send(Describe())
    assert connection.read_until("info")[-1].type == "info"
    with pytest.raises(AdminError, match="already allowed"):
        call_operation(hub, "allow_wyoming_host", host="127.0.0.2", port=port)
    hub.run("wyoming", "remove", "downstairs")
    assert connection.read_until("error")[-1].data["code"] == "revoked"
    assert not is_listening(port)


def test_allow_fails_when_port_is_in_use(hub):
    hosts = call_operation(hub, "list_wyoming_hosts")
    with socket.create_server(("127.0.0.1", 0)) as other, pytest.raises(AdminError, match="in use"):
        call_operation(hub, "allow_wyoming_host", host="127.0.0.1", port=other.getsockname()[1])
    assert call_operation(hub, "list_wyoming_hosts") == hosts


def test_host_inherits_role_of_its_person(hub, fake_ollama):
    call_operation(hub, "add_person", name="Lodger", role="guest")
    with WyomingClient(hub, person="Lodger") as guest:
        response = send_transcript(guest, "Add milk to the shopping list")
        assert (response.type, response.data["code"]) == ("not-handled", "not_allowed")
        call_operation(hub, "update_person", name="Lodger", role="member")
        assert send_transcript(guest, "Add milk to the shopping list").type == "handled"
        call_operation(hub, "revoke_device", name=guest.id)
        wait_until(lambda: not is_listening(guest.port))


def test_confirmation_is_scoped_to_conversation_and_satellite(hub, device, client, fake_ollama):
    kitchen = {"conversation_id": "01", "satellite_id": "kitchen"}
    assert send_transcript(client, FORGET_REQUEST, **kitchen).data["continue_conversation"]
    for other in ({}, kitchen | {"conversation_id": "02"}, kitchen | {"satellite_id": "hall"}):
        assert send_transcript(client, "Yes", **other).data["text"] == "All right."  # routed to chat
        assert fake_ollama.prompt[-1].endswith("Yes") and "harpsichord" not in str(fake_ollama.prompt)
    assert hub.get_reply(device, "Yes") == "All right."
    assert send_transcript(client, "Yes", **kitchen).data["text"] == "I had nothing about that."


def test_confirmation_prompt_tells_a_satellite_user_to_say_the_wake_word(client, fake_ollama):
    """Home Assistant reads only the text of `handled`, and does not reopen the microphone."""
    context = {"conversation_id": "03", "satellite_id": "landing"}
    prompt = send_transcript(client, FORGET_REQUEST, **context).data["text"]
    assert prompt.endswith("? Say the wake word, then your answer.")
    assert send_transcript(client, "Yes", **context).data["text"] == "I had nothing about that."
    prompt = send_transcript(client, "忘掉所有关于羽管键琴的事", **context).data["text"]
    assert prompt.endswith("？请先说唤醒词，再回答。")
    app_prompt = send_transcript(client, FORGET_REQUEST, conversation_id="04").data["text"]
    assert app_prompt.endswith("?")


def test_conversation_defaults_to_one_per_connection(client, fake_ollama):
    connection = client.connect()
    connection.send(Transcript(FORGET_REQUEST)).read_until("handled-stop")
    assert send_transcript(client, "Yes").data["text"] == "All right."
    assert (
        connection.send(Transcript("Yes")).read_until("handled")[-1].data["text"]
        == "I had nothing about that."
    )


def test_audio_starts_before_reply_is_complete(client, fake_ollama):
    audio_received = threading.Event()

    def generate_reply(_):
        yield "Let me think. It "
        audio_received.wait(60)
        yield "is Paris."

    fake_ollama.script = [generate_reply]
    client.send("text", text=QUESTION)
    response = client.receive_response(until=["packet"])
    assert "Paris" not in response.reply
    audio_received.set()
    assert client.receive_response(response=response).reply == "Let me think. It is Paris."


def test_streamed_text_is_synthesized_once_without_markup(hub, device, client):
    chunks = ["<thi", "nk>The weather.</think>**Good", " morning**, everyone."]
    connection = client.connect().send(SynthesizeStart(), *map(SynthesizeChunk, chunks))
    events = connection.send(Synthesize("".join(chunks)), SynthesizeStop()).read_until("synthesize-stopped")
    audio = b"".join(event.payload or b"" for event in events)
    samples = PacketDecoder("pcm16", events[0].data["rate"]).decode(audio)
    assert transcribe_samples(hub, device, samples) == "good morning everyone"
    silent = connection.send(Synthesize("🙂")).read_until("audio-stop")
    assert [event.payload for event in silent] == [None, bytes(2), None]


@pytest.mark.parametrize(("width", "channels"), [(2, 2), (3, 1), (4, 2)])
def test_any_sample_width_and_channel_count_is_transcribed(client, width, channels):
    samples = np.repeat(audio_samples.make_utterance(QUESTION), 3 * channels).astype("<i4") << 16
    data = samples.view(np.uint8).reshape(-1, 4)[:, -width:].tobytes()
    chunks = [
        AudioChunk(48000, width, channels, data[offset : offset + 70_001])
        for offset in range(0, len(data), 70_001)
    ]
    assert client.connect().send(*chunks, AudioStop()).read_until("transcript")[-1].data["text"] == QUESTION


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ({"type": "audio-chunk", "payload_length": 1 << 40}, "too_large"),
        ({"type": "transcript", "data_length": 1 << 20}, "too_large"),
        ({"type": "x" * 100_000}, "too_large"),
        ({"type": "describe", "data_length": -1}, "bad_request"),
        ({"type": "audio-start", "data": PCM_FORMAT | {"width": 1}}, "bad_request"),
        ({"type": "synthesize", "data": {"text": "word " * 2000}}, "too_large"),
        ({"type": "transcript", "data": {"text": "Hallo", "language": "de"}}, "bad_request"),
    ],
)
def test_invalid_header_is_rejected_before_body_is_read(hub, header, code):
    with WyomingClient(hub) as client:
        client.send_raw(json.dumps(header))
        assert client.receive_response().last_message["code"] == code


def test_connections_per_host_are_limited(client):
    connections = [client.connect() for _ in range(33)]
    assert connections[-1].read_until("error")[-1].data["code"] == "rate_limited"
    assert connections[0].send(Describe()).read_until("info")[-1].type == "info"
