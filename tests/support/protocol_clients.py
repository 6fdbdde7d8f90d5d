"""`VoiceClient` adapters for the HTTP and xiaozhi protocols."""

import json
import queue
import socket
import threading
from contextlib import suppress
from functools import partial
from urllib.parse import unquote

import httpx
import numpy as np
from websockets.exceptions import ConnectionClosed

from gateway.speech.codecs import PacketDecoder
from tests.support import audio_samples
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS, AdapterClient
from tests.support.xiaozhi_simulator import FILLER_PHRASE, PACKET_SAMPLES, XiaozhiSimulator

CLOSED_ERROR = {"code": "closed", "message": "The hub disconnected."}


class HttpError(Exception):
    pass


class HttpVoiceClient(AdapterClient):
    """Authenticates with the token in the device's URL, and cancels by disconnecting."""

    def __init__(self, hub, device):
        super().__init__()
        self._http = httpx.Client(base_url=device.url, timeout=RECEIVE_TIMEOUT_SECONDS, trust_env=False)
        self._audio, self._cancelled = queue.Queue(), threading.Event()
        self._response_socket = None
        self.close = self._http.close

    def send(self, kind, **_):
        if kind == "start":
            self._audio = queue.Queue()
            self._start_turn(partial(self.run_turn, self._iter_audio(self._audio)))
        elif kind in ("stop", "cancel"):
            if kind == "cancel":
                self._cancelled.set()
                if response_socket := self._response_socket:  # unblock the reader, which may wait for seconds
                    with suppress(OSError):
                        response_socket.shutdown(socket.SHUT_RDWR)
            self._audio.put(None)

    def send_audio(self, packet):
        self._audio.put(packet)

    def send_raw(self, data):
        self._start_turn(lambda: list(self._post(self.path, httpx.Response.iter_raw, content=data)))

    def _iter_audio(self, audio):
        yield from iter(audio.get, None)
        self._raise_if_cancelled()

    def _post(self, path, read, **request):
        with self._http.stream("POST", path, **request) as response:
            if response.is_error:
                raise HttpError(json.loads(response.read())["error"])
            self._response_socket = response.extensions["network_stream"].get_extra_info("socket")
            try:
                for item in read(response):
                    self._raise_if_cancelled()
                    yield item
            finally:
                self._response_socket = None

    def _raise_if_cancelled(self):
        if self._cancelled.is_set():
            raise InterruptedError

    def _start_turn(self, turn):
        def run():
            try:
                turn()
                end = {"type": "done"}
            except HttpError as error:
                end = error.args[0] | {"type": "error"}
            except InterruptedError, httpx.TransportError:
                end = (
                    {"type": "done", "cancelled": True}
                    if self._cancelled.is_set()
                    else CLOSED_ERROR | {"type": "error"}
                )
            self.emit_event(end.pop("type"), **end)

        self._cancelled.clear()
        threading.Thread(target=run, daemon=True).start()


class OpenAiClient(HttpVoiceClient):
    """Makes three requests per turn: transcription, chat and speech."""

    path = "/chat/completions"

    def run_turn(self, audio):
        file = {"file": audio_samples.encode_file(np.frombuffer(b"".join(audio), np.int16))}
        form = {"files": file, "data": {"response_format": "text"}}
        transcript, reply = (
            "".join(self._post("/audio/transcriptions", httpx.Response.iter_lines, **form)),
            "",
        )
        self.emit_event("transcript", text=transcript)
        chat = {"stream": True, "messages": [{"role": "user", "content": transcript}]}
        for line in self._post(self.path, httpx.Response.iter_lines, json=chat):
            for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else ():
                if delta := choice["delta"].get("content"):
                    reply += delta
                    self.emit_event("reply", text=delta)
        decoder, speech = PacketDecoder("pcm16", 24000), {"input": reply, "response_format": "pcm"}
        for chunk in self._post("/audio/speech", httpx.Response.iter_raw, json=speech):
            self.emit_event(decoder.decode(chunk).tobytes())


class TurnEndpointClient(HttpVoiceClient):
    """Streams audio to `/v1/turn` while recording. The reply is audio only."""

    path = "/turn"

    def run_turn(self, audio):
        def read(response):
            self.emit_event("transcript", text=unquote(response.headers.get("X-Hearth-Transcript", "")))
            return response.iter_raw()

        decoder, headers = PacketDecoder("pcm16", 16000), {"Content-Type": "audio/pcm"}
        for chunk in self._post(f"{self.path}?format=pcm", read, content=audio, headers=headers):
            self.emit_event(decoder.decode(chunk).tobytes())


class XiaozhiClient(AdapterClient):
    """Wraps `XiaozhiSimulator`. Alerts become `error` messages, and audio is decoded to PCM."""

    def __init__(self, hub, device, **options):
        super().__init__()
        self._connect = partial(
            XiaozhiSimulator.from_device, hub, device, on_output=self._on_output, **options
        )
        self._decoder, self._pending_pcm, self._cancelled = PacketDecoder("opus", 16000), b"", False
        self.simulator = self._connect()

    def send(self, kind, mode="push", **_):
        if kind == "start":
            self.simulator = self._connect() if self.simulator.closed and self._cancelled else self.simulator
            self.simulator.mode, self._pending_pcm, self._cancelled = (
                {"push": "manual"}.get(mode, mode),
                b"",
                False,
            )
            try:
                self.simulator.press_button()
            except ConnectionClosed:
                self.emit_event("error", **CLOSED_ERROR)
        elif kind == "stop":
            self.simulator.record_audio(np.frombuffer(self._pending_pcm, np.int16))
            self.simulator.release_button()
        elif kind == "cancel":
            self._cancelled = True
            self.simulator.send("abort") if self.simulator.state == "speaking" else self.close()

    def send_audio(self, packet):
        self._pending_pcm += packet
        if sample_count := len(self._pending_pcm) // (2 * PACKET_SAMPLES) * PACKET_SAMPLES:
            self.simulator.record_audio(np.frombuffer(self._pending_pcm, np.int16, sample_count))
            self._pending_pcm = self._pending_pcm[2 * sample_count :]

    def send_raw(self, data):
        self.simulator.socket.send(data)

    def close(self):
        self.simulator.close()

    def _on_output(self, item):
        match item:
            case bytes():
                self.emit_event(self._decoder.decode(item).tobytes())
            case {"type": "stt"}:
                self.emit_event("transcript", text=item["text"])
            case {"state": "sentence_start"}:
                self.emit_event(
                    "holding" if item["text"] == FILLER_PHRASE else "reply", text=item["text"] + " "
                )
            case {"type": "alert", "status": code} | {"state": "stop", "error": code}:
                self.emit_event("error", code=code)
            case {"state": "stop"} | None if self._cancelled:
                self.emit_event("done", cancelled=True)
            case {"state": "stop"}:
                self.emit_event("done")
