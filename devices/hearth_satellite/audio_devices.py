"""Microphone and speaker through PortAudio."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import soxr

from hearth_satellite.errors import UserError
from hearth_satellite.messages import BLOCK_BYTES, BLOCK_SECONDS, SAMPLE_RATE_HZ
from hearth_satellite.state_machine import Cue

INPUT_TIMEOUT_SECONDS = 10  # a microphone with no data for this long is considered unplugged
MAX_QUEUED_BLOCKS = 500
MAX_BUFFERED_SECONDS = 60  # the hub normally sends 1 s ahead of playback
CUE_FREQUENCIES_HZ: dict[Cue, tuple[int, ...]] = {"listening": (880,), "failure": (440, 330, 220)}
TONE_SECONDS, TONE_AMPLITUDE = 0.09, 4000


def _import_sounddevice() -> Any:
    try:
        import sounddevice
    except OSError:
        raise UserError("PortAudio is not installed. On Debian: sudo apt install libportaudio2") from None
    return sounddevice


def list_audio_devices() -> str:
    return str(_import_sounddevice().query_devices()) or "This machine has no audio device."


@contextmanager
def _open_stream(kind: str, name: str | None, callback: Any) -> Iterator[Any]:
    """Open the device at its native sample rate, the only one that a raw ALSA device accepts."""
    sounddevice = _import_sounddevice()
    stream_class = sounddevice.RawInputStream if kind == "microphone" else sounddevice.RawOutputStream
    try:
        device = int(name) if name and name.isdecimal() else name
        stream = stream_class(
            device=device, channels=1, dtype="int16", callback=callback, latency=4 * BLOCK_SECONDS
        )
        stream.start()
    except (ValueError, sounddevice.PortAudioError) as error:
        hint = f"Set --{kind} to a device from `hearth-satellite sound`."
        raise UserError(f"The {kind} cannot be opened: {error}. {hint}") from None
    try:
        yield stream
    finally:
        stream.close()


async def stream_microphone(name: str | None) -> AsyncIterator[bytes]:
    loop, buffer = asyncio.get_running_loop(), b""
    queue: asyncio.Queue[bytes] = asyncio.Queue(MAX_QUEUED_BLOCKS)

    def enqueue_audio(data: bytes) -> None:
        with suppress(asyncio.QueueFull):
            queue.put_nowait(data)

    def on_audio(data: Any, *_: object) -> None:
        loop.call_soon_threadsafe(enqueue_audio, bytes(data))

    with _open_stream("microphone", name, on_audio) as stream:
        resampler = soxr.ResampleStream(stream.samplerate, SAMPLE_RATE_HZ, 1, dtype="int16")
        while True:
            try:
                async with asyncio.timeout(INPUT_TIMEOUT_SECONDS):
                    data = await queue.get()
            except TimeoutError:
                raise UserError("The microphone stream has stopped. Check its cable.") from None
            buffer += resampler.resample_chunk(np.frombuffer(data, np.int16)).tobytes()
            while len(buffer) >= BLOCK_BYTES:
                yield buffer[:BLOCK_BYTES]
                buffer = buffer[BLOCK_BYTES:]


class PortAudioSpeaker:
    def __init__(self) -> None:
        self.rate = SAMPLE_RATE_HZ
        self._buffer = bytearray()
        self._lock = threading.Lock()  # PortAudio runs the callback on its own thread
        self._stream: Any = None
        self._silent_bytes = 1 << 30  # silence written to the device since the last audio

    @contextmanager
    def open_device(self, name: str | None) -> Iterator[PortAudioSpeaker]:
        with _open_stream("speaker", name, self._fill_buffer) as self._stream:
            self.rate = round(self._stream.samplerate)
            yield self

    @property
    def is_playing(self) -> bool:
        if not self._stream.active:
            raise UserError("The speaker stream has stopped. Check its cable.")
        return bool(self._buffer) or self._silent_bytes < 2 * self.rate * float(self._stream.latency)

    def play_audio(self, pcm: bytes) -> None:
        with self._lock:
            if len(self._buffer) < 2 * self.rate * MAX_BUFFERED_SECONDS:
                self._buffer += pcm

    def play_cue(self, cue: Cue) -> None:
        seconds = np.arange(round(self.rate * TONE_SECONDS)) / self.rate
        for frequency in CUE_FREQUENCIES_HZ[cue]:
            tone = np.sin(2 * np.pi * frequency * seconds) * np.hanning(len(seconds)) * TONE_AMPLITUDE
            self.play_audio(tone.astype(np.int16).tobytes())

    def stop_playback(self) -> None:
        with self._lock:
            self._buffer.clear()

    def _fill_buffer(self, buffer: Any, *_: object) -> None:
        with self._lock:
            pcm = bytes(self._buffer[: len(buffer)])
            del self._buffer[: len(buffer)]
            self._silent_bytes = 0 if pcm else self._silent_bytes + len(buffer)
        buffer[:] = pcm.ljust(len(buffer), b"\0")
