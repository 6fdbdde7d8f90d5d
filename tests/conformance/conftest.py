"""The transports under test, and the capabilities of each protocol."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from tests.support.esphome_simulator import EnrolledEsphomeSimulator
from tests.support.protocol_clients import OpenAiClient, TurnEndpointClient, XiaozhiClient
from tests.support.voice_clients import MqttClient, WebSocketClient
from tests.support.wyoming_client import WyomingClient


@dataclass(frozen=True)
class Transport:
    name: str
    connect: Callable
    supports_announcements: bool = False
    paced: bool = False  # reply audio is sent at playback speed
    authenticates_on_connect: bool = False
    malformed_code: str = "bad_json"
    oversized_bytes: int = 70_000
    revoked_code: str = "revoked"  # "closed" if the hub only disconnects


TRANSPORTS = [
    Transport("openai", OpenAiClient, oversized_bytes=9 << 20, revoked_code="closed"),
    Transport(
        "turn",
        TurnEndpointClient,
        malformed_code="bad_audio",
        oversized_bytes=26 << 20,
        revoked_code="closed",
    ),
    Transport(
        "websocket", WebSocketClient, supports_announcements=True, paced=True, authenticates_on_connect=True
    ),
    Transport(
        "mqtt",
        MqttClient,
        supports_announcements=True,
        paced=True,
        authenticates_on_connect=True,
        revoked_code="closed",
    ),
    Transport("xiaozhi", XiaozhiClient, paced=True, authenticates_on_connect=True),
    Transport(
        "esphome", EnrolledEsphomeSimulator, supports_announcements=True, paced=True, revoked_code="closed"
    ),
    Transport("wyoming", WyomingClient),
]


@pytest.fixture(params=[transport.name for transport in TRANSPORTS])
def transport(request):
    return next(transport for transport in TRANSPORTS if transport.name == request.param)


@pytest.fixture
def voice_client(transport, hub, device):
    with transport.connect(hub, device) as client:
        yield client


@pytest.fixture
def run_on_all_transports(hub, fake_ollama):
    """Runs a check on all transports concurrently, for checks that mostly wait for playback."""

    def check_transport(check, transport, device):
        try:
            with transport.connect(hub, device) as client:
                check(transport, client, device)
        except BaseException as failure:
            failure.add_note(f"on the transport {transport.name}")
            raise

    def run(check):
        with ThreadPoolExecutor(len(TRANSPORTS)) as pool:
            devices = [hub.add_device("--person", f"tester {secrets.randbits(32)}") for _ in TRANSPORTS]
            list(pool.map(check_transport, [check] * len(devices), TRANSPORTS, devices))

    return run
