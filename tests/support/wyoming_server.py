"""A Wyoming ASR and TTS server on the `wyoming` package, with the fake speech engines."""

import asyncio
import threading
from contextlib import suppress

import numpy as np
from wyoming.asr import Transcribe, Transcript, TranscriptChunk, TranscriptStart
from wyoming.audio import AudioChunk, AudioStart, AudioStop
from wyoming.info import AsrModel, AsrProgram, Attribution, Info, TtsProgram, TtsVoice
from wyoming.server import AsyncEventHandler
from wyoming.tts import Synthesize

from tests.support.daemon_process import TIMEOUT_SECONDS, get_free_port
from tests.support.fake_speech import demodulate_text, modulate_text

METADATA = {"attribution": Attribution("", ""), "installed": True, "description": None, "version": None}


def build_info(models, voices, **asr_options):
    """`models` and `voices` map each name to its languages."""
    asr_models = [AsrModel(name, **METADATA, languages=tags) for name, tags in models.items()]
    tts_voices = [TtsVoice(name, **METADATA, languages=tags) for name, tags in voices.items()]
    return Info(
        asr=[AsrProgram("fake", **METADATA, models=asr_models, **asr_options)],
        tts=[TtsProgram("fake", **METADATA, voices=tts_voices)],
    )


class FakeWyomingServer:
    """Runs on its own thread. `fault`, an async function of the handler, replaces each request's response."""

    def __init__(self):
        self.port = get_free_port()
        self.url = f"tcp://127.0.0.1:{self.port}"
        self.info = build_info({"large": ["en", "zh"]}, {"amy": ["en_US"]})
        self.audio_format = {"rate": 16000, "width": 2, "channels": 1}
        self.fault = None
        self.connection_count = 0
        self.asr_requests, self.tts_requests = [], []  # (Transcribe, samples); Synthesize
        self._thread = None

    def start(self):
        started = threading.Event()
        self._thread = threading.Thread(target=asyncio.run, args=[self._run_server(started)], daemon=True)
        self._thread.start()
        assert started.wait(TIMEOUT_SECONDS)
        return self

    def close(self):
        if self._thread:
            self._loop.call_soon_threadsafe(self._stop_requested.set)
            self._thread.join()
            self._thread = None

    async def _run_server(self, started):
        self._loop, self._stop_requested = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._handle_connection, "127.0.0.1", self.port)
        started.set()
        await self._stop_requested.wait()
        server.close()
        server.abort_clients()

    async def _handle_connection(self, reader, writer):
        self.connection_count += 1
        with suppress(ConnectionError):
            await _Handler(self, reader, writer).run()


class _Handler(AsyncEventHandler):
    def __init__(self, server, reader, writer):
        super().__init__(reader, writer)
        self._server, self._transcribe, self._pcm = server, None, bytearray()

    async def handle_event(self, event):
        server = self._server
        match event.type:
            case "describe":
                await self.write_event(server.info.event())
            case "transcribe":
                self._transcribe = Transcribe.from_event(event)
            case "audio-chunk":
                self._pcm += AudioChunk.from_event(event).audio
            case "audio-stop":
                server.asr_requests.append((self._transcribe, samples := np.frombuffer(self._pcm, np.int16)))
                await (server.fault(self) if server.fault else self._send_transcript(samples))
                return False
            case "synthesize":
                server.tts_requests.append(request := Synthesize.from_event(event))
                await (server.fault(self) if server.fault else self.send_speech(request.text))
                return False
        return True

    async def _send_transcript(self, samples):
        text = demodulate_text(samples)
        for message in (TranscriptStart(), TranscriptChunk(text[:3]), Transcript(f" {text}")):
            await self.write_event(message.event())

    async def send_speech(self, text, *, is_complete=True):
        audio_format = self._server.audio_format
        samples = modulate_text(f"{text.strip()} ", audio_format["rate"]).repeat(audio_format["channels"])
        words = (samples.astype("<i4") << 16).view(np.uint8).reshape(-1, 4)
        pcm = words[:, -audio_format["width"] :].tobytes()
        await self.write_event(AudioStart(**audio_format).event())
        for offset in range(0, len(pcm), 9001):  # not aligned to samples
            await self.write_event(AudioChunk(**audio_format, audio=pcm[offset : offset + 9001]).event())
        if is_complete:
            await self.write_event(AudioStop().event())
