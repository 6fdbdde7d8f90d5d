"""Maintains a connection to each enrolled device, reconnecting with exponential backoff."""

import asyncio
import importlib
import logging
from dataclasses import dataclass
from functools import partial

from gateway.core.backoff import Backoff
from gateway.core.errors import AdminError
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.fleet.device_registry import Device, DeviceRegistry, Enrollment
from gateway.fleet.outbox import Outbox
from gateway.pipeline.activation_detector import WakeWordArbiter
from gateway.pipeline.session import SessionFactory
from gateway.store.database import Store
from gateway.transports.esphome.audio_endpoint import AudioEndpoint
from gateway.transports.esphome.discovery import DeviceDiscovery
from gateway.transports.esphome.repository import EsphomeDevice
from gateway.transports.esphome.settings import EsphomeSettings
from gateway.transports.esphome.timers import TimerMirror
from gateway.transports.tasks import cancel_tasks

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.5, 10

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class ConnectionStatus:
    address: str | None = None  # None while disconnected
    problem: str | None = None


@dataclass
class ReconnectSupervisor:
    settings: EsphomeSettings
    store: Store
    registry: DeviceRegistry
    discovery: DeviceDiscovery
    sessions: SessionFactory
    arbiter: WakeWordArbiter
    audio_endpoint: AudioEndpoint
    schedule: ScheduleRepository
    outbox: Outbox

    def __post_init__(self) -> None:
        self.statuses: dict[str, ConnectionStatus] = {}
        self._enrollment_lock = asyncio.Lock()
        self._is_connected: dict[str, bool] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}

    async def run(self) -> None:
        """Disconnect each device that is revoked, and all of them when cancelled."""
        try:
            with self.registry.watch_devices(self._on_device_changed):
                await asyncio.Future()
        finally:
            await cancel_tasks(self._tasks.values())

    async def add_device(
        self, requested: EsphomeDevice, addresses: list[str], enrollment: Enrollment
    ) -> EsphomeDevice:
        await _preload_library()
        from gateway.transports.esphome.enrollment import enroll_device

        async with self._enrollment_lock:
            device = await enroll_device(self.store, self.registry, requested, addresses, enrollment)
            self.supervise_device(device)
        return device

    def supervise_device(self, device: EsphomeDevice) -> None:
        """Start the device's connection task, replacing any existing one."""
        previous_task = self._tasks.get(device.id)
        self.statuses[device.id] = ConnectionStatus(problem="Connecting.")
        self._tasks[device.id] = asyncio.create_task(self._maintain_connection(device, previous_task))

    def _on_device_changed(self, device: Device) -> None:
        if device.revoked and (task := self._tasks.get(device.id)):
            task.cancel()

    async def _maintain_connection(self, device: EsphomeDevice, previous: asyncio.Task[None] | None) -> None:
        if previous:
            await cancel_tasks([previous])
        await _preload_library()
        from gateway.transports.esphome.api_client import connect_device
        from gateway.transports.esphome.connection import EsphomeConnection

        get_caller = partial(self.registry.get_caller, self.registry.devices[device.id])
        timers = TimerMirror(self.settings, self.schedule, self.outbox, get_caller)
        dependencies = self.sessions, self.arbiter, self.audio_endpoint, timers, get_caller
        set_status = partial(self._set_status, device.id)
        loop = asyncio.get_running_loop()
        backoff, use_mdns = Backoff(MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS), False
        backoff.next_delay()  # the shortest delay is only for after a stable connection
        while not get_caller().device.revoked:
            started_at = loop.time()
            try:
                addresses = await self.discovery.resolve_addresses(device, use_mdns=use_mdns)
                async with connect_device(addresses, device.port, device.key) as api:
                    if api.mac != device.mac:
                        raise AdminError(f"Another device now has {api.address}. Adopt this one again.")
                    await EsphomeConnection(*dependencies, api).run(partial(set_status, api.address))
                set_status(None, "The connection was lost.")
            except AdminError as error:
                set_status(None, str(error))
            except Exception:
                log.exception("the connection to device %s crashed", device.id)
                set_status(None, "The connection crashed. See the hub's log.")
            if loop.time() - started_at > MAX_BACKOFF_SECONDS:
                backoff.reset()
            use_mdns = not use_mdns  # alternate, so that a spoofed mDNS record cannot block reconnection
            await asyncio.sleep(backoff.next_delay())

    def _set_status(self, device_id: str, address: str | None, problem: str | None) -> None:
        """Logs only transitions between connected and disconnected."""
        if self._is_connected.get(device_id) != bool(address):
            log.info("device %s %s", device_id, "connected" if address else f"is offline. {problem}")
        self._is_connected[device_id] = bool(address)
        self.statuses[device_id] = ConnectionStatus(address, problem)


async def _preload_library() -> None:
    """Import `aioesphomeapi` on a worker thread, so that the import does not block running turns."""
    await asyncio.to_thread(importlib.import_module, "gateway.transports.esphome.connection")
