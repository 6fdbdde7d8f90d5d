"""File-backed microphone and speaker. Both are paced in real time, like the hardware."""

import asyncio
import io
import itertools
import re
import time
import wave
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from hearth_satellite.errors import UserError
from hearth_satellite.messages import BLOCK_BYTES, BLOCK_SECONDS, SAMPLE_RATE_HZ
from hearth_satellite.state_machine import MAX_TAP_SECONDS, Cue, Phase, SatelliteStateMachine

MAX_RECORDING_SECONDS = 120  # the hub's limit per turn
MAX_SAMPLES = MAX_RECORDING_SECONDS * 96_000 * 2
MAX_FILE_BYTES = 4 * MAX_SAMPLES + (1 << 20)  # float32 samples, plus 1 MiB of metadata
TRAILING_SILENCE_SECONDS = 0.5  # lets the detector fire on a wake word at the end of a file

# A streaming WAV writer leaves the size as 0 or 0xFFFFFFFF. libsndfile accepts only the latter.
_UNSIZED_WAV = re.compile(rb"\A(RIFF.{4}WAVE.{0,4096}?data)\0{4}", re.DOTALL)


def read_recording(path: Path) -> bytes:
    with path.open("rb") as raw:
        data = _UNSIZED_WAV.sub(lambda header: header[1] + b"\xff" * 4, raw.read(MAX_FILE_BYTES + 1))
    try:
        with soundfile.SoundFile(io.BytesIO(data)) as file:
            max_frames = min(MAX_RECORDING_SECONDS * file.samplerate, MAX_SAMPLES // file.channels)
            if len(data) > MAX_FILE_BYTES or file.frames > max_frames:
                raise UserError(f"{path} exceeds the limit of {MAX_RECORDING_SECONDS} s per turn.")
            samples, rate = file.read(dtype="float32", always_2d=True), file.samplerate
    except soundfile.SoundFileError:
        raise UserError(f"{path} is not a WAV, FLAC, Ogg or MP3 file, or is corrupt.") from None
    if not len(samples):
        raise UserError(f"{path} contains no audio.")
    resampled = soxr.resample(_mix_channels(samples), rate, SAMPLE_RATE_HZ)
    return bytes(np.clip(resampled * 32768, -32768, 32767).astype("<i2").tobytes())


def _mix_channels(samples: NDArray[np.float32]) -> NDArray[np.float32]:
    """Sum the channels in phase, at the level of the loudest. A mean would cancel those in antiphase."""
    samples = np.nan_to_num(samples).clip(-1, 1)
    loudest = samples[:, samples.var(axis=0).argmax()]
    mixed = samples @ np.copysign(1, loudest @ samples)
    return np.asarray(mixed * (loudest.std() / (mixed.std() or 1)), np.float32)


class FileMicrophone:
    """A microphone that yields silence unless a recording is playing."""

    def __init__(self) -> None:
        self._blocks: deque[bytes] = deque()

    async def stream_blocks(self) -> AsyncIterator[bytes]:
        started_at = time.monotonic()
        for count in itertools.count(1):
            await asyncio.sleep(started_at + count * BLOCK_SECONDS - time.monotonic())
            yield self._blocks.popleft() if self._blocks else bytes(BLOCK_BYTES)

    async def play_recording(self, state_machine: SatelliteStateMachine, pcm: bytes, *, hold: bool) -> None:
        """Wait until idle, play `pcm` (with the button pressed if `hold`), and wait for the reply."""
        await _wait_until(lambda: state_machine.channel is not None and state_machine.phase is Phase.IDLE)
        if hold:
            state_machine.press_button()
            pcm = pcm.ljust(2 * round(2 * MAX_TAP_SECONDS * SAMPLE_RATE_HZ), b"\0")
        else:
            pcm += bytes(2 * round(TRAILING_SILENCE_SECONDS * SAMPLE_RATE_HZ))
        for offset in range(0, len(pcm), BLOCK_BYTES):
            self._blocks.append(pcm[offset : offset + BLOCK_BYTES].ljust(BLOCK_BYTES, b"\0"))
        await _wait_until(lambda: not self._blocks)
        if hold:
            state_machine.release_button()
        await _wait_until(lambda: state_machine.phase is Phase.IDLE)


async def _wait_until(condition: Callable[[], bool]) -> None:
    while not condition():  # noqa: ASYNC110 - the state machine advances only once per block
        await asyncio.sleep(BLOCK_SECONDS)


class FileSpeaker:
    """A speaker that writes to a WAV file, or discards its audio. Cues are omitted."""

    rate = SAMPLE_RATE_HZ

    def __init__(self) -> None:
        self._file: wave.Wave_write | None = None
        self._playing_until = 0.0

    @contextmanager
    def open_file(self, path: Path) -> Iterator[FileSpeaker]:
        with path.open("wb", buffering=0) as raw, wave.open(raw, "wb") as self._file:
            self._file.setparams((1, 2, self.rate, 0, "NONE", ""))
            yield self

    @property
    def is_playing(self) -> bool:
        return time.monotonic() < self._playing_until

    def play_audio(self, pcm: bytes) -> None:
        self._playing_until = max(self._playing_until, time.monotonic()) + len(pcm) / 2 / self.rate
        if self._file:
            self._file.writeframes(pcm)

    def play_cue(self, cue: Cue) -> None:
        pass

    def stop_playback(self) -> None:
        self._playing_until = 0
