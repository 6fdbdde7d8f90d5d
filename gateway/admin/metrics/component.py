"""Prometheus metrics: counts and latencies, with no content and no names."""

import asyncio
import shutil
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from gateway.admin.metrics.operations import is_metrics_token
from gateway.core import lan
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.outbox import Outbox
from gateway.pipeline.events import TurnCompleted, TurnFailed
from gateway.pipeline.turn import Pipeline
from gateway.pipeline.turn_limits import TurnLimiter
from gateway.privacy.egress_log import EgressLog
from gateway.store.backup_scheduler import BackupScheduler
from gateway.store.database import Store, get_used_bytes
from gateway.transports.http.api import DeviceApi
from gateway.transports.http.request_context import get_bearer_token

BUCKET_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75, 1, 1.5, 2.5, 5, 10, 30)
GAUGES = {
    "turns_running": "Turns in progress.",
    "devices": "Devices that have a valid token.",
    "announcements_waiting": "Timers, reminders and messages that nobody has acknowledged.",
    "cloud_tokens_today": "Tokens used at cloud providers since midnight.",
    "tasks": "Tasks on the event loop.",
    "store_bytes": "Bytes in use in the store.",
    "store_limit_bytes": "The size limit of the store.",
    "disk_free_bytes": "Free space for the data directory.",
    "backup_timestamp_seconds": "Unix time of the latest backup, or 0.",
    "backup_failing": "1 if the latest backup attempt failed.",
}


@dataclass
class MetricsExporter:
    paths: DataPaths
    settings: Settings
    store: Store
    devices: DeviceRegistry
    outbox: Outbox
    egress_log: EgressLog
    backups: BackupScheduler
    limiter: TurnLimiter

    def __post_init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        options: dict[str, Any] = {"namespace": "hearth", "registry": self._registry}
        self._turns = Counter("turns", "Turns that ended without an error.", ["route", "outcome"], **options)
        self._failures = Counter("turn_failures", "Turns that failed.", ["code"], **options)
        self._stages = Histogram(
            "stage_seconds", "Latency of each stage.", ["route", "stage"], buckets=BUCKET_SECONDS, **options
        )
        self._connections = Gauge("connections", "Live connections.", ["transport"], **options)
        self._gauges = {name: Gauge(name, description, **options) for name, description in GAUGES.items()}
        for code in ErrorCode:  # increase() needs a zero sample before the first failure
            self._failures.labels(code.value)

    def observe_turn(self, event: TurnCompleted | TurnFailed) -> None:
        if isinstance(event, TurnFailed):
            self._failures.labels(event.code.value).inc()
            return
        route = event.route or "none"
        self._turns.labels(route, "cancelled" if event.cancelled else "done").inc()
        for stage, ms in () if event.cancelled else event.timings.items():
            self._stages.labels(route, stage).observe(ms / 1000)

    async def handle_request(self, request: web.Request) -> web.Response:
        if not (token := get_bearer_token(request)):
            message = "Send `Authorization: Bearer TOKEN`, from `hearth metrics token`."
            raise HearthError(ErrorCode.NO_TOKEN, message)
        if not await is_metrics_token(self.store, token):
            raise HearthError(ErrorCode.BAD_TOKEN, "That is not the token from `hearth metrics token`.")
        if not (request.secure or lan.is_loopback(request.remote)):
            raise HearthError(ErrorCode.TLS_REQUIRED, f"Use https on port {self.settings.server.tls_port}.")
        await self._update_gauges()
        body = await asyncio.to_thread(generate_latest, self._registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _update_gauges(self) -> None:
        values = {
            "turns_running": len(self.limiter.running),
            "devices": len(self.devices.active_devices),
            "announcements_waiting": len(self.outbox.pending),
            "cloud_tokens_today": await self.egress_log.count_tokens_today(),
            "tasks": len(asyncio.all_tasks()),
            "store_bytes": await self.store.run_transaction(get_used_bytes),
            "store_limit_bytes": self.settings.retention.store_mib << 20,
            "disk_free_bytes": (await asyncio.to_thread(shutil.disk_usage, self.paths.root)).free,
            "backup_timestamp_seconds": self.backups.last_backup_at,
            "backup_failing": bool(self.backups.last_error),
        }
        for name, value in values.items():
            self._gauges[name].set(value)
        self._connections.clear()
        for status in self.devices.presence.statuses.values():
            for transport in status.live_transports:
                self._connections.labels(transport).inc()


def setup(exporter: MetricsExporter, pipeline: Pipeline, api: DeviceApi) -> None:
    pipeline.observers.append(exporter.observe_turn)
    api.app.router.add_get("/metrics", exporter.handle_request)
