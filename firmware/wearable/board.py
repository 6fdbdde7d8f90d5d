"""Hardware access for an ESP32-S3 with an I2S microphone, an I2S amplifier, a button and an LED."""

import asyncio
import select
import time

import machine
import network
from machine import I2S, Pin

SAMPLE_RATE_HZ = 16_000
MIC_DMA_BYTES = 32_768  # 256 ms, since the driver reads 8 bytes for each sample
AMP_DMA_BYTES = 8192  # 256 ms
BATTERY_READINGS = 16  # the ADC is noisy


class AudioPort:
    """An I2S input or output of 16-bit mono audio. Its clock runs only while it is open."""

    def __init__(self, bus: int, mode: int, pins: tuple, dma_bytes: int, shift: int) -> None:
        sck, ws, sd = (Pin(number) for number in pins)
        sample_format = {"bits": 16, "format": I2S.MONO, "rate": SAMPLE_RATE_HZ}
        self._i2s = I2S(bus, sck=sck, ws=ws, sd=sd, mode=mode, ibuf=dma_bytes, **sample_format)
        self._stream, self._shift = asyncio.StreamReader(self._i2s), shift
        # The driver blocks until it has been polled once, and asyncio writes before it polls.
        poller = select.poll()
        poller.register(self._i2s, select.POLLIN if mode == I2S.RX else select.POLLOUT)
        poller.poll(0)

    async def read(self, size: int) -> bytearray:
        frame, filled = bytearray(size), 0
        while filled < size:
            filled += await self._stream.readinto(memoryview(frame)[filled:]) or 0
        I2S.shift(buf=frame, bits=16, shift=self._shift)
        return frame

    async def write(self, samples: bytes) -> None:
        frame = bytearray(samples)
        I2S.shift(buf=frame, bits=16, shift=self._shift)
        self._stream.write(frame)
        await self._stream.drain()

    async def flush(self) -> None:
        """Write one DMA buffer of silence, so that all earlier audio is played."""
        await self.write(bytes(AMP_DMA_BYTES))

    def close(self) -> None:
        self._i2s.deinit()


class Board:
    def __init__(self, settings: dict) -> None:
        self._settings = settings
        self._pins = pins = settings["pins"]
        self._button = Pin(pins["button"], Pin.IN, Pin.PULL_UP)
        self._led = Pin(pins["led"], Pin.OUT, value=0)
        self._adc = pins["battery"] and machine.ADC(Pin(pins["battery"]), atten=machine.ADC.ATTN_11DB)
        self.name = "hearth-" + machine.unique_id()[-2:].hex()
        self.is_power_on_boot = machine.reset_cause() == machine.PWRON_RESET
        network.hostname(self.name)
        self._station = network.WLAN(network.WLAN.IF_STA)
        self._station.active(True)

    def is_button_pressed(self) -> bool:
        return not self._button.value()

    def set_led(self, on: bool) -> None:
        self._led.value(on)

    def open_microphone(self) -> AudioPort:
        pins = (self._pins["mic_sck"], self._pins["mic_ws"], self._pins["mic_sd"])
        return AudioPort(0, I2S.RX, pins, MIC_DMA_BYTES, self._settings["gain"])

    def open_speaker(self) -> AudioPort:
        pins = (self._pins["amp_bclk"], self._pins["amp_lrc"], self._pins["amp_din"])
        return AudioPort(1, I2S.TX, pins, AMP_DMA_BYTES, self._settings["volume"])

    def read_battery_millivolts(self) -> int | None:
        if not self._adc:
            return None
        microvolts = sum(self._adc.read_uv() for _ in range(BATTERY_READINGS)) // BATTERY_READINGS
        return int(microvolts // 1000 * self._settings["battery_divider"])

    def set_clock(self, unix_seconds: int) -> None:
        epoch = 946_684_800 if time.gmtime(0)[0] == 2000 else 0
        year, month, day, hour, minute, second, weekday = time.gmtime(unix_seconds - epoch)[:7]
        machine.RTC().datetime((year, month, day, weekday, hour, minute, second, 0))

    def scan_networks(self) -> list[bytes]:
        """Return the visible SSIDs, strongest first. Blocks for about two seconds."""
        return [result[0] for result in sorted(self._station.scan(), key=lambda result: -result[3])]

    def connect_wifi(self, ssid: str, password: str) -> None:
        """Start connecting. The driver retries, and reconnects after a connection loss."""
        self._station.connect(ssid, password)

    def disconnect_wifi(self) -> None:
        self._station.disconnect()

    def is_online(self) -> bool:
        return self._station.isconnected()

    def open_access_point(self, password: str) -> str:
        """Start the access point and return the board's IP address on it."""
        access_point = network.WLAN(network.WLAN.IF_AP)
        access_point.active(True)
        access_point.config(ssid=self.name, security=network.WLAN.SEC_WPA2, key=password)
        return access_point.ifconfig()[0]

    def close_access_point(self) -> None:
        network.WLAN(network.WLAN.IF_AP).active(False)
