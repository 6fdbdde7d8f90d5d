"""Simulates the subset of the ESP32 `machine` module that the firmware uses. Peripherals are files."""

# MicroPython has no pathlib, and an I2S port keeps its file open.
# ruff: noqa: PTH107, PTH123, SIM115
import io
import os
import struct
import time

import ffi

PWRON_RESET, HARD_RESET, WDT_RESET = 1, 2, 3
RESET_EXIT_STATUS = 75  # exit status of `reset`; a watchdog timeout raises SIGALRM
IOCTL_POLL = 3

host_directory = "."  # set by `storage.mount_flash`
_libc = ffi.open("libc.so.6")
_alarm, _exit = _libc.func("I", "alarm", "I"), _libc.func("v", "_exit", "i")


def _read_host_file(name: str) -> bytes | None:
    try:
        with open(f"{host_directory}/{name}", "rb") as file:
            return file.read()
    except OSError:
        return None


def reset() -> None:
    _exit(RESET_EXIT_STATUS)


def reset_cause() -> int:
    return int(os.getenv("RESET_CAUSE") or PWRON_RESET)


def unique_id() -> bytes:
    return b"\x02\x00\x00\x00\x51\x03"


class WDT:
    def __init__(self, id: int = 0, timeout: int = 5000) -> None:
        self._seconds = -(-timeout // 1000)
        self.feed()

    def feed(self) -> None:
        _alarm(self._seconds)


class RTC:
    def datetime(self, fields: tuple) -> None:
        """Set CLOCK_OFFSET, which has an effect only if `clock.c` is preloaded."""
        year, month, day, _, hour, minute, second, _ = fields
        timestamp = time.mktime((year, month, day, hour, minute, second, 0, 0, 0))
        os.putenv("CLOCK_OFFSET", str(int(os.getenv("CLOCK_OFFSET") or 0) + timestamp - int(time.time())))


class Pin:
    """An input reads low while the file `button` exists, and each read deletes the file `poll_request`.

    An output appends each level change to the file `led`.
    """

    IN, OUT, PULL_UP = 1, 3, 2

    def __init__(self, number: int, mode: int = IN, pull: int = 0, *, value: int = 0) -> None:
        self._level = value

    def value(self, level: int | None = None) -> int:
        if level is None:
            poll_requested = _read_host_file("poll_request") is not None
            is_released = _read_host_file("button") is None
            if poll_requested:
                os.remove(f"{host_directory}/poll_request")
            return int(is_released)
        if level != self._level:
            self._level = level
            with open(f"{host_directory}/led", "a") as file:
                file.write(f"{time.ticks_ms()} {int(level)}\n")
        return level


class ADC:
    ATTN_11DB = 3

    def __init__(self, pin: Pin, *, atten: int) -> None:
        pass

    def read_uv(self) -> int:
        """Read the pin voltage from the file `battery`, which holds millivolts."""
        return int(_read_host_file("battery") or b"0") * 1000


class I2S(io.IOBase):
    """Reads `microphone.pcm` followed by silence, or appends to `speaker.pcm`, in real time."""

    RX, TX, MONO = 1, 2, 0

    def __init__(
        self, bus: int, *, sck, ws, sd, mode: int, bits: int, format: int, rate: int, ibuf: int
    ) -> None:
        name, file_mode = ("microphone.pcm", "rb") if mode == self.RX else ("speaker.pcm", "ab")
        self._file = open(f"{host_directory}/{name}", file_mode)
        self._buffer_bytes = 0 if mode == self.RX else ibuf
        self._bytes_per_ms = rate * bits // 8000
        self._started_at, self._transferred_bytes = time.ticks_ms(), 0

    def _get_available_bytes(self) -> int:
        """Return the number of transferable bytes, in whole DMA buffers of 256 samples."""
        total = time.ticks_diff(time.ticks_ms(), self._started_at) * self._bytes_per_ms + self._buffer_bytes
        return total - total % 512 - self._transferred_bytes

    def ioctl(self, request: int, flags: int) -> int:
        return (flags if self._get_available_bytes() > 0 else 0) if request == IOCTL_POLL else -1

    def readinto(self, buffer) -> int:
        size = min(len(buffer), self._get_available_bytes())
        data = self._file.read(size)
        buffer[:size] = data + bytes(size - len(data))
        self._transferred_bytes += size
        return size

    def write(self, buffer) -> int:
        underrun_bytes = max(0, self._get_available_bytes() - self._buffer_bytes)
        self._transferred_bytes += underrun_bytes
        size = self._file.write(buffer[: self._get_available_bytes()])
        self._transferred_bytes += size
        return size

    def deinit(self) -> None:
        self._file.close()

    @staticmethod
    def shift(*, buf: bytearray, bits: int, shift: int) -> None:
        for offset in range(0, len(buf) if shift else 0, 2):
            sample = struct.unpack_from("<h", buf, offset)[0]
            struct.pack_into("<H", buf, offset, (sample << shift if shift > 0 else sample >> -shift) & 0xFFFF)
