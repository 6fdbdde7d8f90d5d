"""Simulator of an ESPHome voice device, with the `VoiceClient` interface.

It follows the voice_assistant component of ESPHome 2026.10. Anything that would drop audio or hang a real
device is recorded in `violations`, which must be empty on close.
"""

import base64
import http.client
import secrets
import socket
import threading
import time
from contextlib import suppress
from urllib.parse import urlsplit

import av
from aioesphomeapi import VoiceAssistantEventType, VoiceAssistantTimerEventType
from aioesphomeapi import VoiceAssistantFeature as Feature
from aioesphomeapi import api_pb2 as pb

from tests.support import audio_samples
from tests.support.daemon_process import call_operation, get_person_name, wait_until
from tests.support.esphome_protocol import MESSAGE_TYPE_IDS, NoiseApiConnection, fetch_audio_frames
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS, AdapterClient

ZERO_KEY = base64.b64encode(bytes(32)).decode()
SPEAKER_BUFFER_BYTES, SPEAKER_START_BYTES = 16384, 4096
FETCH_TIMEOUT_SECONDS = 30  # the firmware's read timeout


class EsphomeSimulator(AdapterClient):
    """An unenrolled device. `kind` is "url" (Voice PE), "old" (fetches only at TTS_END) or "speaker"."""

    def __init__(self, kind="url", *, key=None, host="127.0.0.1", port=0, output_format=("flac", 48000, 1)):
        super().__init__()
        self.kind, self.output_format, self.key = (
            kind,
            output_format,
            key or base64.b64encode(secrets.token_bytes(32)).decode(),
        )
        self.mac = secrets.token_hex(6)
        self.node = f"voice-{self.mac[6:]}"
        self.events, self.timers, self.urls, self.violations = [], [], [], []
        self.subscriber = None  # the hub's connection, or any other value to simulate Home Assistant
        self.state, self.follows_up, self.fetches = "idle", False, True
        self.early_finish_seconds = 0  # some players report completion before their buffer drains
        self._lock, self._connections, self._interrupted = threading.RLock(), [], threading.Event()
        self._reset()
        self._server = socket.create_server((host, port))
        self.host, self.port = self._server.getsockname()
        threading.Thread(target=self._accept_connections, daemon=True).start()

    def send(self, kind, **fields):
        """`start` accepts `wake_word` or mode "wake". `text` is sent as synthesized speech."""
        if kind == "start":
            self._request_run(fields.get("mode") == "wake", fields.get("wake_word", ""))
        elif kind == "stop" and self.state == "listening":
            self._send_to_hub(pb.VoiceAssistantAudio(end=True))
        elif kind == "text":
            self.start()
            self.stream_audio(audio_samples.make_utterance(fields["text"]))
            self.stop()
        elif kind == "cancel":
            with self._lock:
                self._interrupted.set()
                if self.state in ("listening", "thinking") or (
                    self.state == "playing" and not self._tts_ended
                ):
                    self._send_to_hub(pb.VoiceAssistantRequest(start=False))
                self.state = "idle" if self.state == "listening" else self.state

    def send_audio(self, packet):
        if self.state == "listening":
            self._send_to_hub(pb.VoiceAssistantAudio(data=packet))

    def send_raw(self, data):
        """Send `data` as a request body. The hub disconnects if it cannot parse it."""
        data = data if isinstance(data, bytes) else data.encode()
        self.subscriber.write(data[:60_000], MESSAGE_TYPE_IDS[pb.VoiceAssistantRequest])

    def wait_until_subscribed(self):
        wait_until(lambda: isinstance(self.subscriber, NoiseApiConnection), RECEIVE_TIMEOUT_SECONDS)
        return self

    def drop_connections(self):
        """Simulate a device restart."""
        for api in self._connections:
            with suppress(OSError):
                api.socket.shutdown(socket.SHUT_RDWR)
        wait_until(lambda: not self._connections)

    def close(self):
        self._interrupted.set()
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
        self.drop_connections()
        assert not self.violations, self.violations

    def _reset(self):
        self._url = self._end = None
        self._streams_early = self._tts_ended = self._is_playing = self._continues = False
        self._underrun_at, self._received_bytes = 0, 0

    def _send_to_hub(self, message):
        if api := self.subscriber:
            api.write(message)

    def _request_run(self, use_hub_wake_word=False, wake_word=""):
        wait_until(lambda: self.state in ("idle", "listening"), RECEIVE_TIMEOUT_SECONDS)
        with self._lock:
            if self.state == "listening":  # a follow-up has already started
                return
            if not self.subscriber:
                self.emit_event("error", code="closed", message="No hub is connected.")
                return
            self._reset()
            self.state, self._interrupted, accepted = "starting", threading.Event(), threading.Event()
            self._accepted = accepted
            self._send_to_hub(
                pb.VoiceAssistantRequest(
                    start=True, flags=1 + 2 * use_hub_wake_word, wake_word_phrase=wake_word
                )
            )
        assert accepted.wait(RECEIVE_TIMEOUT_SECONDS)

    def _accept_connections(self):
        with suppress(OSError):
            while True:
                threading.Thread(
                    target=self._serve_connection, args=[self._server.accept()[0]], daemon=True
                ).start()

    def _serve_connection(self, connection):
        api = None
        with connection, suppress(OSError):
            self._connections.append(api := NoiseApiConnection(connection, self.key, self.node, self.mac))
            while not isinstance(message := api.read(), pb.DisconnectRequest):
                with self._lock:
                    for response in self._handle_request(api, message) or ():
                        api.write(response)
        with self._lock:
            if api and self.subscriber is api:
                if self.state != "idle":
                    self.emit_event("error", code="closed", message="The hub disconnected.")
                self._interrupted.set()
                self.subscriber, self.state, self._end = None, "idle", None
        if api:
            self._connections.remove(api)

    def _handle_request(self, api, message):
        speaker = self.kind == "speaker"
        match type(message).__name__:
            case "HelloRequest":
                return [pb.HelloResponse(api_version_major=1, api_version_minor=12, name=self.node)]
            case "PingRequest":
                return [pb.PingResponse()]
            case "DeviceInfoRequest":
                features = Feature.VOICE_ASSISTANT | Feature.API_AUDIO | Feature.TIMERS
                features |= Feature.SPEAKER if speaker else Feature.ANNOUNCE
                info = pb.DeviceInfoResponse(
                    name=self.node, friendly_name=f"Voice {self.mac[6:]}", mac_address=self.mac.upper(),
                    esphome_version="2026.10.0", model="esp32-s3", api_encryption_supported=True,
                    voice_assistant_feature_flags=features,
                )  # fmt: skip
                return [info]
            case "ListEntitiesRequest":
                name, rate, channels = self.output_format
                output_format = pb.MediaPlayerSupportedFormat(
                    format=name, sample_rate=rate, num_channels=channels, purpose=1, sample_bytes=2
                )
                player = pb.ListEntitiesMediaPlayerResponse(
                    key=1, name="Player", supported_formats=[output_format]
                )
                return [*[player] * (not speaker), pb.ListEntitiesDoneResponse()]
            case "NoiseEncryptionSetKeyRequest":
                self.key = message.key.decode()
                return [pb.NoiseEncryptionSetKeyResponse(success=True)]
            case "SubscribeVoiceAssistantRequest" if message.subscribe:
                self.subscriber = self.subscriber or api
            case "VoiceAssistantConfigurationRequest":
                return [
                    pb.VoiceAssistantConfigurationResponse(max_active_wake_words=int(self.subscriber is api))
                ]
            case _ if self.subscriber is api:
                self._handle_subscriber_message(message)
        return None

    def _handle_subscriber_message(self, message):
        match type(message).__name__:
            case "SubscribeVoiceAssistantRequest":
                self.subscriber = None
            case "VoiceAssistantResponse":
                self._check_rule(
                    self.state == "starting" and not (message.port or message.error), "a bad response"
                )
                self.state = "listening"
                self._accepted.set()
            case "VoiceAssistantEventResponse":
                kind = VoiceAssistantEventType(message.event_type).name.removeprefix("VOICE_ASSISTANT_")
                self.events.append(kind)
                self._handle_event(kind, {item.name: item.value for item in message.data})
            case "VoiceAssistantAudio":
                self._play_in_band(message.data)
            case "VoiceAssistantAnnounceRequest":
                self._check_rule(
                    self.kind != "speaker" and self.state == "idle", "an announcement while busy"
                )
                self._reset()
                self._interrupted, self._tts_ended, self._end = threading.Event(), True, {"type": "done"}
                self.emit_event("announce", text=message.text)
                self._start_fetch(message.media_id)
            case "VoiceAssistantTimerEventResponse":
                kind = VoiceAssistantTimerEventType(message.event_type).name.rpartition("_")[2]
                self.timers.append((kind, message))

    def _handle_event(self, kind, data):
        if kind == "RUN_START":
            self._url = data.get("url")
        elif kind == "WAKE_WORD_END":
            self.emit_event("listening")
        elif kind == "STT_VAD_END":
            self.state = "thinking" if self.state == "listening" else self.state
        elif kind == "STT_END":
            self.emit_event("transcript", text=data["text"])
        elif kind == "INTENT_PROGRESS" and self.kind == "url" and data["tts_start_streaming"] == "1":
            self._streams_early = True
            self._start_fetch(self._url)
        elif kind == "INTENT_END":
            self._continues = data["continue_conversation"] == "1"
            self.emit_event("reply", text=data["speech"])
        elif kind == "TTS_START":
            self._check_rule(data.get("text"), "TTS_START with no text")
        elif kind == "TTS_END" and self._check_rule(data.get("url"), "TTS_END with no URL"):
            if self.kind == "speaker":
                self.state = "playing"
            elif not self._streams_early:
                self._start_fetch(data["url"])
            self._tts_ended = self.kind != "speaker"
        elif kind == "TTS_STREAM_START":
            self._is_playing = True
            self.emit_event("audio", codec="pcm16", rate=16000)
        elif kind == "TTS_STREAM_END":
            threading.Timer(self._underrun_at - time.monotonic(), self._finish_playback).start()
        elif kind == "ERROR":
            self._check_rule(not self._is_playing, "ERROR cut off the speaker")
            self._end = {"type": "error", "message": ""} | data
        elif kind == "RUN_END":
            self._check_rule(self.state != "starting", "RUN_END stopped a newer run")
            done = {"type": "done"} | ({"cancelled": True} if "cancelled" in data else {})
            self._end = self._end or ({"type": "error"} | data if "code" in data else done)
            self._finish_run()

    def _play_in_band(self, pcm):
        """Consume audio in real time. Overflowing the speaker's buffer is a violation."""
        self._check_rule(
            self.kind == "speaker" and self._is_playing and self.state == "playing", "stray audio"
        )
        now, self._received_bytes = time.monotonic(), self._received_bytes + len(pcm)
        self._underrun_at = max(self._underrun_at, now) + len(pcm) / 32000
        self._check_rule(
            (self._underrun_at - now) * 32000 <= SPEAKER_BUFFER_BYTES + SPEAKER_START_BYTES, "an overflow"
        )
        self.emit_event(pcm)

    def _start_fetch(self, url):
        self.state, self._is_playing = "playing", True
        self.urls.append(url)
        threading.Thread(target=self._fetch_and_play, args=[url, self._interrupted], daemon=True).start()

    def _fetch_and_play(self, url, interrupted):
        """Emit each packet as it is decoded, and end the turn after the playback duration."""
        name, rate, channels = self.output_format
        parts, underrun_at, mono = urlsplit(url), 0, av.AudioResampler("s16", "mono", 16000)
        client = http.client.HTTPConnection(parts.netloc, timeout=FETCH_TIMEOUT_SECONDS)
        with suppress(OSError, EOFError, http.client.HTTPException):
            for frame in fetch_audio_frames(client, parts.path, name) if self.fetches else ():
                if interrupted.is_set():
                    break
                format_matches = (
                    frame.sample_rate == rate or name == "opus",
                    frame.layout.nb_channels == channels,
                )
                self._check_rule(all(format_matches), "a format that was not asked for")
                if not underrun_at:
                    self.emit_event("audio", codec="pcm16", rate=16000)
                underrun_at = max(underrun_at, time.monotonic()) + frame.samples / frame.sample_rate
                for resampled in mono.resample(frame):
                    self.emit_event(resampled.to_ndarray().tobytes())
        client.close()
        interrupted.wait(underrun_at - self.early_finish_seconds - time.monotonic())
        self._finish_playback()

    def _finish_playback(self):
        with self._lock:
            self._is_playing = False
            if self.kind != "speaker":
                self._send_to_hub(pb.VoiceAssistantAnnounceFinished(success=True))
            self._finish_run()

    def _finish_run(self):
        if self._is_playing or not self._end:
            return
        end, self._end, self.state = self._end, None, "idle"
        continues = self._continues and not self._interrupted.is_set()
        end |= {"listen": True} if continues else {}
        end |= {"cancelled": True} if self._interrupted.is_set() and end["type"] == "done" else {}
        if continues and self.follows_up:
            threading.Thread(target=self._request_run, daemon=True).start()
        self.emit_event(end.pop("type"), **end)

    def _check_rule(self, condition, violation):
        if not condition:
            self.violations.append(violation)
        return condition


class EnrolledEsphomeSimulator(EsphomeSimulator):
    """A simulator enrolled as a new device, `id`, that belongs to the same person as `device`.

    The hub always does the endpointing; `stop` only ends the audio earlier. `reply` arrives complete near the
    end, and `done` after playback. Playing an announcement acknowledges it; the "speaker" kind supports none.
    A disconnect before or during a turn is an `error` with code "closed".
    """

    def __init__(self, hub, device=None, kind="url", **options):
        super().__init__(kind, **options)
        endpoint = {"host": self.host, "port": self.port, "key": self.key}
        self.id = call_operation(
            hub, "adopt_esphome_device", person=get_person_name(hub, device), **endpoint
        )["id"]
        self._hub = hub
        self.wait_until_subscribed()

    def close(self):
        if self._hub.is_running:
            call_operation(self._hub, "revoke_device", name=self.id)  # stops reconnection attempts
        super().close()
