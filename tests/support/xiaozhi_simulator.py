"""Simulator of xiaozhi firmware 2.4.2, including its states, playback queue and packet drops."""

import json
import secrets
import threading
import time
import uuid
from contextlib import suppress
from dataclasses import dataclass, field

import av
import httpx
import numpy as np
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from gateway.locales import LANGUAGES
from gateway.speech.codecs import EMPTY_SAMPLES, PacketDecoder
from tests.support import audio_samples
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS

MAX_QUEUED_PACKETS, PACKET_SAMPLES, PACKET_SECONDS = 40, 960, 0.06
FILLER_PHRASE = LANGUAGES["en"].phrases["filler"]
TOOLS_PER_PAGE = 2  # fewer than the firmware's, to exercise pagination
LEVEL_SCHEMA = {"type": "integer", "minimum": 0, "maximum": 100}
TOOLS = {
    "self.get_device_status": {},
    "self.audio_speaker.set_volume": {"volume": LEVEL_SCHEMA},
    "self.screen.set_brightness": {"brightness": LEVEL_SCHEMA},
    "self.camera.take_photo": {"question": {"type": "string"}},
    "self.dog.sit": {},
    "self.dog.stop": {},
}


@dataclass
class TtsResponse:
    """Everything received between a `tts start` and its `tts stop`."""

    transcript: str = ""
    sentences: list = field(default_factory=list)
    packets: list = field(default_factory=list)
    stop: dict | None = None

    @property
    def reply(self):
        """Excludes the filler phrase, whose presence depends on the host's speed."""
        return " ".join(sentence for sentence in self.sentences if sentence != FILLER_PHRASE)

    @property
    def samples(self):
        return np.concatenate([EMPTY_SAMPLES, *map(PacketDecoder("opus", 16000).decode, self.packets)])


class XiaozhiOtaClient:
    """The firmware's boot-time requests, and the configuration that it stores in flash."""

    def __init__(self, url, version="2.4.2", board="bread-compact-wifi"):
        self.url, self.version, self.board = url, version, board
        self.ids = {"Device-Id": secrets.token_bytes(6).hex(":"), "Client-Id": str(uuid.uuid4())}
        self.flash = {"mqtt": {"endpoint": "maker.invalid"}, "websocket": {}}
        self.protocol = None

    def check_in(self):
        body = {"application": {"version": self.version}, "board": {"type": "bread", "name": self.board}}
        response = httpx.post(
            self.url, json=body, headers=self.ids, trust_env=False, timeout=RECEIVE_TIMEOUT_SECONDS
        )
        assert response.status_code == 200, response.text
        config = response.json()
        for name, stored in self.flash.items():
            stored |= config.get(name, {})
        self.protocol = "websocket" if "websocket" in config and "mqtt" not in config else "mqtt"
        return config

    def poll_activation(self):
        url = self.url + ("activate" if self.url.endswith("/") else "/activate")
        return httpx.post(
            url, json={}, headers=self.ids, trust_env=False, timeout=RECEIVE_TIMEOUT_SECONDS
        ).status_code


class XiaozhiSimulator:
    """One conversation. Audio that arrives within `lag_seconds` of `tts start` is dropped.

    `on_output` receives each played packet, each message, and None on disconnect.
    """

    def __init__(
        self, url, token, mode="auto", *, lag_seconds=0.0, server_aec=False, on_output=lambda item: None
    ):
        self.mode, self.state, self.closed = mode, "idle", False
        self.responses, self.system_messages, self.calls, self.dropped_packets, self.max_queue_depth = (
            [],
            [],
            [],
            0,
            0,
        )
        self.tools_listed = self.recording = False
        self._lag_seconds, self._ready_at, self._packet_end_times, self._consumed_count = (
            lag_seconds,
            0,
            [],
            0,
        )
        self._changed, self._error, self._on_output = threading.Condition(), None, on_output
        self._encoder = av.CodecContext.create("libopus", "w")
        self._encoder.layout, self._encoder.format, self._encoder.sample_rate = "mono", "s16", 16000
        self._encoder.options = {"frame_duration": "60", "compression_level": "0"}
        headers = {"Authorization": f"Bearer {token}", "Protocol-Version": "1"}
        self.socket = connect(url, additional_headers=headers, proxy=None, max_queue=None).__enter__()
        self._session_id = ""
        audio = {"format": "opus", "sample_rate": 16000, "channels": 1, "frame_duration": 60}
        features = {"mcp": True} | ({"aec": True} if server_aec else {})
        self.send("hello", version=1, transport="websocket", features=features, audio_params=audio)
        hello = json.loads(self.socket.recv(RECEIVE_TIMEOUT_SECONDS))
        assert (hello["type"], hello["transport"]) == ("hello", "websocket")
        assert (hello["audio_params"]["sample_rate"], hello["audio_params"]["frame_duration"]) == (24000, 60)
        self._session_id = hello["session_id"]
        threading.Thread(target=self._read, daemon=True).start()

    @classmethod
    def from_device(cls, hub, device, mode="auto", **options):
        return cls(f"ws://127.0.0.1:{hub.port}/xiaozhi/v1/", device.token, mode, **options)

    # User actions.

    def press_button(self):
        """Hold the button in manual mode; click it in the other modes."""
        with self._changed:
            if self.state == "speaking":
                self.send("abort")
            if self.state == "idle" or self.mode == "manual":
                self._set_state("listening")

    def release_button(self):
        with self._changed:
            if self.state == "listening":
                self.send("listen", state="stop")
                self._set_state("idle")

    def trigger_wake_word(self):
        with self._changed:
            if self.state == "idle":
                for frame in _split_frames(audio_samples.make_utterance("Hello, little one.")):
                    self._send_frame(frame)
                self.send("listen", state="detect", text="Hi ESP")
            else:
                self.send("abort", reason="wake_word_detected")
                self.recording = False
            self._set_state("listening")

    def record_audio(self, samples):
        """Audio is discarded while the microphone is off."""
        for frame in _split_frames(samples):
            if self.recording:
                self._send_frame(frame)

    def start_utterance(self, text):
        """Speak `text`, using the button as the mode requires."""
        samples = audio_samples.make_utterance(text, 0.2 if self.mode == "manual" else 2)
        if self.mode == "manual" or self.state == "idle":
            self.press_button()
        self.wait_until(lambda: self.recording)
        self.record_audio(samples)
        if self.mode == "manual":
            self.release_button()

    def run_turn(self, text):
        self.start_utterance(text)
        return self.wait_for_response()

    def wait_for_response(self):
        """Wait for the next response to end, and return it."""
        self.wait_until(
            lambda: len(self.responses) > self._consumed_count and self.responses[self._consumed_count].stop
        )
        self._consumed_count += 1
        return self.responses[self._consumed_count - 1]

    def wait_for_audio(self):
        self.wait_until(
            lambda: (
                len(self.responses) > self._consumed_count and self.responses[self._consumed_count].packets
            )
        )

    def wait_until(self, condition, timeout=RECEIVE_TIMEOUT_SECONDS):
        with self._changed:
            self._changed.wait_for(lambda: condition() or self.closed, timeout)
            assert not self._error, self._error
            assert condition(), f"it is {'closed' if self.closed else self.state}: {self.system_messages}"

    def send(self, kind, **fields):
        self.socket.send(json.dumps({"session_id": self._session_id, "type": kind} | fields))

    def close(self):
        self.socket.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    # Firmware behaviour.

    def _send_frame(self, samples):
        frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
        frame.sample_rate = 16000
        for packet in self._encoder.encode(frame):
            self.socket.send(bytes(packet))

    def _read(self):
        try:
            with suppress(ConnectionClosed):
                for item in self.socket:
                    with self._changed:
                        self._play_packet(item) if isinstance(item, bytes) else self._handle_message(
                            json.loads(item)
                        )
                        self._changed.notify_all()
        except Exception as error:
            self._error = repr(error)
        with self._changed:
            self.closed, self.state, self.recording = True, "idle", False
            self._changed.notify_all()
        self._on_output(None)

    def _count_queued_packets(self):
        self._packet_end_times = [end for end in self._packet_end_times if end > time.monotonic()]
        return len(self._packet_end_times)

    def _play_packet(self, packet):
        now = time.monotonic()
        if (
            self.state != "speaking"
            or now < self._ready_at
            or self._count_queued_packets() >= MAX_QUEUED_PACKETS
        ):
            self.dropped_packets += 1
            return
        self._packet_end_times.append(max([now, *self._packet_end_times]) + PACKET_SECONDS)
        self.max_queue_depth = max(self.max_queue_depth, len(self._packet_end_times))
        self.responses[-1].packets.append(packet)
        self._on_output(packet)

    def _handle_message(self, message):
        match message:
            case {"type": "tts", "state": "start"}:
                assert self.state != "speaking"
                self.responses.append(TtsResponse())
                self._ready_at = time.monotonic() + self._lag_seconds
                self._set_state("speaking")
            case {"type": "tts", "state": "stop"}:
                self.responses[-1].stop = message
                if self.state == "speaking":
                    self._set_state("idle" if self.mode == "manual" else "listening")
            case {"type": "tts", "state": "sentence_start", "text": str(text)}:
                self.responses[-1].sentences.append(text)
            case {"type": "stt", "text": str(text)}:
                self.responses[-1].transcript = text
            case {"type": "mcp", "payload": {"jsonrpc": "2.0", "method": str(method)} as payload}:
                if not method.startswith("notifications"):
                    assert type(payload["id"]) is int
                    result = self._handle_mcp_request(method, payload.get("params", {}))
                    self.send("mcp", payload={"jsonrpc": "2.0", "id": payload["id"], "result": result})
            case {"type": "alert", "status": str(), "message": str(), "emotion": str()} | {"type": "system"}:
                self.system_messages.append(message)
            case _:
                raise AssertionError(message)
        self._on_output(message)

    def _set_state(self, state):
        self.state = state
        if state == "speaking":
            self.recording &= self.mode == "realtime"
            self._reset_decoder()
        elif state == "idle":
            self.recording = False
        elif not self.recording:
            if self.mode == "auto" and self._count_queued_packets():
                threading.Timer(self._packet_end_times[-1] - time.monotonic(), self._start_listening).start()
            else:
                self._start_listening()

    def _start_listening(self):
        with self._changed, suppress(ConnectionClosed):
            if self.state == "listening" and not self.recording:
                self.send("listen", state="start", mode=self.mode)
                self.recording = True
                self._reset_decoder()
                self._changed.notify_all()

    def _reset_decoder(self):
        self._packet_end_times = []

    def _handle_mcp_request(self, method, params):
        if method == "initialize":
            return {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}}
        if method == "tools/call":
            self.calls.append((params["name"], params["arguments"]))
            text = '{"battery": {"level": 73}}' if "status" in params["name"] else "true"
            return {"content": [{"type": "text", "text": text}], "isError": False}
        assert method == "tools/list" and not params.get("withUserTools")
        names = list(TOOLS)
        names = names[names.index(params.get("cursor", names[0])) :]
        self.tools_listed = len(names) <= TOOLS_PER_PAGE
        tools = [
            {
                "name": name,
                "description": name.replace(".", " "),
                "inputSchema": {"type": "object", "properties": TOOLS[name], "required": list(TOOLS[name])},
            }
            for name in names[:TOOLS_PER_PAGE]
        ]
        return {"tools": tools} | ({} if self.tools_listed else {"nextCursor": names[TOOLS_PER_PAGE]})


def _split_frames(samples):
    return np.pad(samples, (0, -len(samples) % PACKET_SAMPLES)).reshape(-1, PACKET_SAMPLES)
