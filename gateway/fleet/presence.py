"""Tracks each device's connections, last-seen time, battery level and firmware version."""

import asyncio
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

from gateway.core.async_wait import wait_for_event
from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.core.errors import HearthError
from gateway.store.database import Store

# Writes are batched to reduce SD card wear. There is a final write at shutdown.
SAVE_INTERVAL_SECONDS = 900
VERSION_SAVE_DELAY_SECONDS = 10  # a version change is rare, so it is saved promptly

MQTT_IDLE_TIMEOUT_SECONDS = 180  # a broker reports no connections, so MQTT presence is inferred from traffic


@dataclass
class DeviceStatus:
    clock: Clock
    connections: list[str] = field(default_factory=list)  # one transport name per open connection
    seen: float | None = None
    battery: int | None = None  # percent
    version: str | None = None
    hardware: str | None = None

    @property
    def live_transports(self) -> list[str]:
        """The transports on which the device is online."""
        is_idle = self.clock.get_time() - (self.seen or 0) > MQTT_IDLE_TIMEOUT_SECONDS
        return sorted(set(self.connections) - ({"mqtt"} if is_idle else set()))

    @property
    def last_seen(self) -> float | None:
        return self.clock.get_time() if self.live_transports else self.seen


class PresenceTracker:
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self.statuses: defaultdict[str, DeviceStatus] = defaultdict(lambda: DeviceStatus(clock))
        self._store, self._clock = store, clock
        self._dirty_ids: set[str] = set()
        self._version_changed = asyncio.Event()

    @classmethod
    async def create_instance(cls, store: Store, clock: Clock) -> Self:
        tracker = cls(store, clock)
        for device_id, *columns in await store.fetch_rows("SELECT * FROM sightings"):
            tracker.statuses[device_id] = DeviceStatus(clock, [], *columns)
        return tracker

    def describe_status(self, device_id: str) -> dict[str, Json]:
        status = self.statuses[device_id]
        return {
            "online": bool(status.live_transports),
            "connections": status.live_transports,
            "seen": status.last_seen,
            "battery": status.battery,
            "version": status.version,
            "hardware": status.hardware,
        }

    def register_connection(self, device_id: str, transport: str) -> Callable[[], None]:
        """Return a callback to call when the connection closes."""
        self.statuses[device_id].connections.append(transport)
        self.update_status(device_id)

        def unregister_connection() -> None:
            self.statuses[device_id].connections.remove(transport)
            self.update_status(device_id)

        return unregister_connection

    def update_status(
        self,
        device_id: str,
        battery: int | None = None,
        version: str | None = None,
        hardware: str | None = None,
    ) -> None:
        status = self.statuses[device_id]
        version, hardware = version or status.version, hardware or status.hardware
        if (version, hardware) != (status.version, status.hardware):
            self._version_changed.set()
        status.seen, status.version, status.hardware = self._clock.get_time(), version, hardware
        status.battery = status.battery if battery is None else battery
        self._dirty_ids.add(device_id)

    async def _save_statuses(self) -> None:
        dirty_ids, self._dirty_ids = self._dirty_ids, set()
        rows = [
            (device_id, status.last_seen, status.battery, status.version, status.hardware)
            for device_id, status in self.statuses.items()
            if device_id in dirty_ids or status.live_transports
        ]
        try:
            if rows:
                query = "INSERT OR REPLACE INTO sightings VALUES (?, ?, ?, ?, ?)"
                await self._store.run_transaction(lambda db: db.executemany(query, rows))
        except HearthError:  # the disk is full; the next save retries
            self._dirty_ids |= dirty_ids

    async def run_save_loop(self) -> None:
        """Save periodically, and once more when cancelled."""
        try:
            while True:
                await wait_for_event(self._version_changed, SAVE_INTERVAL_SECONDS)
                await asyncio.sleep(VERSION_SAVE_DELAY_SECONDS)
                self._version_changed.clear()
                await self._save_statuses()
        finally:
            await self._save_statuses()
