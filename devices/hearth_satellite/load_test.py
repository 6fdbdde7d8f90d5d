"""Load test: runs many simulated satellites in one process."""

import asyncio
import json
import logging
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from hearth_satellite.connection import ReconnectingClient, Transport
from hearth_satellite.credentials import Credentials
from hearth_satellite.errors import UnpairedError, UserError
from hearth_satellite.file_audio import FileMicrophone, FileSpeaker
from hearth_satellite.hub_client import HubClient
from hearth_satellite.messages import Message
from hearth_satellite.satellite import Satellite

MAX_DEVICES = 2000  # the hub's device limit
MAX_LIST_BYTES = 1 << 20
TURN_TIMEOUT_SECONDS = 300  # after this, the hub is counted as unreachable


@dataclass
class LoadTestResult:
    devices: int = 0
    completed: int = 0
    connections: int = 0
    failures: Counter[str] = field(default_factory=Counter)
    latencies: list[float] = field(default_factory=list)  # seconds from button release to first audio

    def build_summary(self) -> dict[str, object]:
        latencies = sorted(self.latencies)
        quantiles = {"median": 0.5, "p95": 0.95, "max": 1} if latencies else {}
        return {
            "devices": self.devices,
            "answered": self.completed,
            "failures": dict(self.failures),
            "connections": self.connections,
            "first_sound_ms": {
                name: round(1000 * latencies[round(quantile * (len(latencies) - 1))])
                for name, quantile in quantiles.items()
            },
        }


def read_devices(path: Path, hub: HubClient) -> list[Credentials]:
    """Parse a file with one line of `hearth device add --json` output per device."""
    with path.open("rb") as file:
        data = file.read(MAX_LIST_BYTES + 1)
    if len(data) > MAX_LIST_BYTES:
        raise UserError(f"{path} exceeds the limit of 1 MiB for a device list.")
    devices: dict[str, Credentials] = {}
    for line_number, line in enumerate(data.splitlines(), 1):
        try:
            if line.strip():
                fields = json.loads(line)
                device_id, token = fields["id"], fields["token"]
                if not (device_id + token).encode("ascii").isalnum():
                    raise ValueError
                devices[device_id] = Credentials(hub, device_id, token)
        except ValueError, KeyError, TypeError, AttributeError, RecursionError:
            message = f"{path}, line {line_number}: expected UTF-8 output of `hearth device add --json`."
            raise UserError(message) from None
    if not 0 < len(devices) <= MAX_DEVICES:
        raise UserError(f"{path} must list 1 to {MAX_DEVICES} devices.")
    return list(devices.values())


async def run_load_test(
    devices: Sequence[Credentials],
    transport: Transport,
    recordings: Sequence[bytes],
    turn_count: int,
    pause_seconds: float,
) -> LoadTestResult:
    result = LoadTestResult(len(devices))
    logging.getLogger("hearth_satellite.connection").setLevel(logging.WARNING)

    async def run_device(device_index: int, credentials: Credentials) -> None:
        microphone, released_at = FileMicrophone(), dict[str, float]()

        def record_event(message: Message) -> None:
            if message.type == "connected":
                result.connections += 1
            elif message.type == "released":
                released_at[message.turn] = time.monotonic()
            elif message.type == "sound" and message.turn in released_at:
                result.latencies.append(time.monotonic() - released_at[message.turn])
            elif message.type == "done" and message.turn in released_at:
                del released_at[message.turn]
                result.completed += 1
            elif message.type == "error":
                released_at.pop(message.turn, None)
                result.failures[message.code] += 1

        async def run_turns() -> None:
            for turn in range(turn_count):
                await asyncio.sleep(random.uniform(0, 2 * pause_seconds))
                recording = recordings[(device_index + turn) % len(recordings)]
                async with asyncio.timeout(TURN_TIMEOUT_SECONDS):
                    await microphone.play_recording(satellite, recording, hold=True)

        client = ReconnectingClient(credentials, transport, lambda _: None)
        satellite = Satellite(client, FileSpeaker(), record_event, use_wake_word=False)
        try:
            await satellite.run(microphone.stream_blocks(), run_turns())
        except (UnpairedError, TimeoutError) as error:
            result.failures["unreachable" if isinstance(error, TimeoutError) else "bad_token"] += 1

    await asyncio.gather(*(run_device(*item) for item in enumerate(devices)))
    return result
