"""`VoiceClient` adapter for the Wyoming services, built on the `wyoming` library's framing.

Like Home Assistant, it opens one connection per stage: ASR, conversation, TTS. Unlike Home Assistant, it
streams the reply to TTS while it is generated, which the protocol allows.
"""

import secrets
import socket
import threading
from contextlib import suppress

from wyoming.asr import Transcribe, Transcript
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.event import read_event, write_event
from wyoming.tts import SynthesizeChunk, SynthesizeStart, SynthesizeStop

from tests.support.daemon_process import call_operation, get_free_port, get_person_name
from tests.support.voice_clients import RECEIVE_TIMEOUT_SECONDS, AdapterClient

PCM_FORMAT = {"rate": 16000, "width": 2, "channels": 1}


class WyomingTestConnection:
    """One blocking TCP connection."""

    def __init__(self, port, source="127.0.0.1"):
        self.socket = socket.create_connection(("127.0.0.1", port), RECEIVE_TIMEOUT_SECONDS, (source, 0))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._reader, self._writer = self.socket.makefile("rb"), self.socket.makefile("wb")

    def send(self, *messages):
        for message in messages:
            write_event(message.event(), self._writer)
        return self

    def iter_events(self):
        """Yield events until the hub disconnects."""
        with suppress(ConnectionError):
            while event := read_event(self._reader):
                yield event

    def read_until(self, *types):
        received = []
        for event in self.iter_events():
            received.append(event)
            if event.type in types:
                break
        return received

    def close(self):
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        for resource in (self._writer, self._reader, self.socket):
            with suppress(OSError):
                resource.close()


class WyomingClient(AdapterClient):
    """A client allowed as a new device, `id`, on its own port, for the same person as `device`.

    It supports `start` (push mode only: Home Assistant does the endpointing), `stop`, `text` and `cancel`,
    which disconnects. Announcements are prepended to its next reply. `send_raw` uses a new connection. A
    rejected or dropped connection is an `error` with code "closed".
    """

    def __init__(self, hub, device=None, **options):
        super().__init__()
        self.port, self.context = get_free_port(), {"conversation_id": secrets.token_hex(8)}
        options = {"person": get_person_name(hub, device)} | options
        self.id = call_operation(hub, "allow_wyoming_host", host="127.0.0.1", port=self.port, **options)["id"]
        self._connections, self._cancelled = [], threading.Event()

    def connect(self, source="127.0.0.1"):
        self._connections.append(WyomingTestConnection(self.port, source))
        return self._connections[-1]

    def send(self, kind, **fields):
        if kind == "start":
            self._asr_connection = self.connect().send(Transcribe(), AudioStart(**PCM_FORMAT))
            self._start_turn(self._run_asr, self._asr_connection)
        elif kind == "stop":
            self._asr_connection.send(AudioStop())
        elif kind == "text":
            self._start_turn(self._run_conversation, fields["text"], fields.get("speak", True))
        elif kind == "cancel":
            self._cancelled.set()
            self.close()

    def send_audio(self, packet):
        self._asr_connection.send(AudioChunk(audio=packet, **PCM_FORMAT))

    def send_raw(self, data):
        connection = self.connect()
        self._start_turn(self._run_asr, connection)
        with suppress(ConnectionError):
            connection.socket.sendall(data if isinstance(data, bytes) else data.encode() + b"\n")

    def close(self):
        while self._connections:
            self._connections.pop().close()

    def _start_turn(self, stage, *arguments):
        self._cancelled = cancelled = threading.Event()

        def run():
            end = None
            with suppress(OSError, ValueError):
                end = stage(*arguments)
            end = {"type": "done", "cancelled": True} if cancelled.is_set() else end or _build_error(None)
            self.emit_event(end.pop("type"), **end)

        threading.Thread(target=run, daemon=True).start()

    def _run_asr(self, connection):
        received = connection.read_until("transcript", "error")
        connection.close()
        if not received or received[-1].type != "transcript":
            return _build_error(received[-1] if received else None)
        if not (text := received[-1].data["text"]):
            return {"type": "error", "code": "no_speech", "message": "The transcript is empty."}
        self.emit_event("transcript", text=text)
        return self._run_conversation(text, True)

    def _run_conversation(self, text, speak):
        end, tts_errors = None, []
        conversation = self.connect().send(Transcript(text, context=self.context))
        if tts := speak and self.connect().send(SynthesizeStart()):
            player = threading.Thread(target=lambda: tts_errors.append(self._receive_audio(tts)), daemon=True)
            player.start()
        for event in conversation.iter_events():
            if event.type == "handled-chunk":
                self.emit_event("reply", text=event.data["text"])
                if tts:
                    tts.send(SynthesizeChunk(event.data["text"]))
            elif event.type == "handled":
                end = {"type": "done"} | ({"listen": True} if event.data["continue_conversation"] else {})
                break
            elif event.type in ("not-handled", "error"):
                end = _build_error(event)
                break
        conversation.close()
        if tts:
            with suppress(OSError):
                tts.send(SynthesizeStop())
            player.join()
            tts.close()
        return tts_errors[0] if tts_errors and tts_errors[0] and end and end["type"] == "done" else end

    def _receive_audio(self, connection):
        """Return the error message, if any."""
        with suppress(OSError, ValueError):
            for event in connection.iter_events():
                if event.type == "audio-start":
                    self.emit_event("audio", codec="pcm16", rate=event.data["rate"])
                elif event.type == "audio-chunk":
                    self.emit_event(event.payload)
                elif event.type in ("synthesize-stopped", "error"):
                    return _build_error(event) if event.type == "error" else None
        return _build_error(None)


def _build_error(event):
    data = event.data if event else {"code": "closed", "text": "The hub disconnected."}
    return {"type": "error", "code": data["code"], "message": data["text"]}
