"""HTTP endpoint for reply audio. Devices cannot send a token, so each reply has a temporary secret URL."""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from aiohttp import web

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.lan_resolver import get_local_address_for
from gateway.core.settings import ServerSettings
from gateway.speech.codecs import FILE_FORMATS, FileEncoder, FileFormat

SOURCE_RATE_HZ = 22_050  # native rate of most TTS voices, which avoids resampling twice
FIRST_CHUNK_BYTES = SOURCE_RATE_HZ // 4 * 2  # 250 ms, to minimize encoding latency
CHUNK_BYTES = 4 * SOURCE_RATE_HZ
MAX_FETCHES = 4  # some players open a URL twice
WRITE_TIMEOUT_SECONDS = 120  # a player with a large buffer reads in bursts
AUDIO_PATH = "/esphome/{name}"

_RATES_HZ = (16_000, 22_050, 24_000, 32_000, 44_100, 48_000)
_RATES_BY_FORMAT: dict[FileFormat, tuple[int, ...]] = {
    "flac": _RATES_HZ, "wav": _RATES_HZ, "mp3": _RATES_HZ, "opus": (16_000, 24_000, 48_000),
}  # fmt: skip


@dataclass(frozen=True, slots=True)
class OutputFormat:
    format: FileFormat = "mp3"  # Home Assistant's default for a device that declares no format
    rate: int = 48_000
    stereo: bool = False

    @property
    def media_type(self) -> str:
        """The firmware assumes Vorbis for Ogg without a `codecs` parameter."""
        return FILE_FORMATS[self.format][2] + ("; codecs=opus" if self.format == "opus" else "")


def select_output_format(supported: Iterable[tuple[str, int, int]]) -> OutputFormat:
    """Return the first (format, rate, channels) that the hub can encode. A rate of 0 means any."""
    supported = list(supported)
    for name, rate, channels in supported:
        for file_format, rates in _RATES_BY_FORMAT.items():
            if name == file_format and (rate or OutputFormat().rate) in rates and channels <= 2:
                return OutputFormat(file_format, rate or OutputFormat().rate, channels == 2)
    if supported:
        raise AdminError("The device supports none of FLAC, WAV, MP3 and Opus at 16 to 48 kHz.")
    return OutputFormat()


class ReplyAudio:
    """In-memory audio of one reply, which can be streamed while it is being synthesized."""

    def __init__(self, output_format: OutputFormat, clock: Callable[[], float]) -> None:
        self.name = f"{secrets.token_urlsafe(24)}.{output_format.format}"
        self.fetch_count = 0
        self.first_sent_at: float | None = None
        self._format, self._clock = output_format, clock
        self._underrun_at = 0.0  # when a player that started immediately would exhaust the audio
        self._pcm = bytearray()
        self._is_complete = False
        self._changed = asyncio.Event()

    @property
    def duration_seconds(self) -> float:
        return len(self._pcm) / 2 / SOURCE_RATE_HZ

    @property
    def played_seconds(self) -> float:
        """Upper bound of the audio played. Time spent in underrun, e.g. during a tool call, is excluded."""
        if self.first_sent_at is None:
            return 0
        ends_at = max(self._underrun_at, self.first_sent_at + self.duration_seconds)
        return max(0, self.duration_seconds - max(0, ends_at - self._clock()))

    def append_pcm(self, pcm: bytes) -> None:
        self._underrun_at = max(self._underrun_at, self._clock()) + len(pcm) / 2 / SOURCE_RATE_HZ
        self._pcm += pcm
        self._changed.set()

    def mark_complete(self) -> None:
        self._is_complete = True
        self._changed.set()

    def clear(self) -> None:
        self._pcm.clear()
        self.mark_complete()

    async def stream_response(self, request: web.Request) -> web.StreamResponse:
        output, offset = self._format, 0
        headers = {"Content-Type": output.media_type, "Cache-Control": "no-store"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        encoder = FileEncoder(output.format, SOURCE_RATE_HZ, output.rate, stereo=output.stereo)
        while offset < len(self._pcm) or not self._is_complete:
            pcm = self._pcm[offset : offset + (CHUNK_BYTES if offset else FIRST_CHUNK_BYTES)]
            if not pcm:
                self._changed.clear()
                await self._changed.wait()
                continue
            offset += len(pcm)
            data = await asyncio.to_thread(encoder.encode, np.frombuffer(pcm, np.int16))
            self.first_sent_at = self.first_sent_at or self._clock()
            async with asyncio.timeout(WRITE_TIMEOUT_SECONDS):
                await response.write(data)
        await response.write_eof(encoder.encode(None))
        return response


class AudioEndpoint:
    def __init__(self, server: ServerSettings, clock: Clock = SYSTEM_CLOCK) -> None:
        self._server, self._clock = server, clock
        self._audio_by_name: dict[str, ReplyAudio] = {}

    def get_base_url(self, peer: str) -> str:
        return f"http://{get_local_address_for(peer, self._server.host)}:{self._server.port}"

    def open(self, output_format: OutputFormat) -> ReplyAudio:
        audio = ReplyAudio(output_format, self._clock.get_monotonic)
        self._audio_by_name[audio.name] = audio
        return audio

    def close(self, audio: ReplyAudio) -> None:
        self._audio_by_name.pop(audio.name, None)
        audio.clear()

    async def serve_audio(self, request: web.Request) -> web.StreamResponse:
        audio = self._audio_by_name.get(request.match_info["name"])
        if not audio or audio.fetch_count >= MAX_FETCHES:
            raise HearthError(ErrorCode.NOT_FOUND, "Unknown audio URL. Each expires after playback.")
        audio.fetch_count += 1
        try:
            return await audio.stream_response(request)
        except ConnectionError, TimeoutError:  # playback was interrupted, or the device disconnected
            if request.transport:
                request.transport.abort()
            return web.Response()
