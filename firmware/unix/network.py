"""Simulates the ESP32 `network` module. Any Wi-Fi password is accepted unless WIFI_PASSWORD is set."""

import os


def hostname(name: str) -> None:
    pass


class WLAN:
    IF_STA, IF_AP, SEC_WPA2 = 0, 1, 3

    def __init__(self, interface: int) -> None:
        self._connected = False

    def active(self, on: bool) -> None:
        pass

    def config(self, *, ssid: str, security: int, key: str) -> None:
        pass

    def ifconfig(self) -> tuple:
        return "127.0.0.1", "255.0.0.0", "127.0.0.1", "127.0.0.1"

    def scan(self) -> list:
        return [(b"Any name", bytes(6), 1, -40, 3, False)]

    def connect(self, ssid: str, key: str) -> None:
        self._connected = os.getenv("WIFI_PASSWORD") in (None, key)

    def disconnect(self) -> None:
        self._connected = False

    def isconnected(self) -> bool:
        return self._connected
