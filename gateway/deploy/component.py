"""Reports readiness, liveness and listening ports to systemd."""

import asyncio
import logging
import os
from contextlib import suppress
from itertools import chain

from gateway.core import lan
from gateway.core.errors import HearthError
from gateway.core.injection import Lifespan
from gateway.core.settings import ServerSettings
from gateway.deploy import firewall, systemd_notify
from gateway.store.database import Store
from gateway.transports.wyoming.repository import list_hosts
from gateway.transports.wyoming.settings import WyomingSettings

HEARTBEATS_PER_PERIOD = 4
STORE_TIMEOUT_PERIODS = 10  # a backup or an import can lock the store for longer than one watchdog period
REPORT_INTERVAL_SECONDS = 5

log = logging.getLogger(__name__)


async def setup(server: ServerSettings, wyoming: WyomingSettings, store: Store, lifespan: Lifespan) -> None:
    if os.environ.get("RUNTIME_DIRECTORY") == str(firewall.LISTENER_REPORT_FILE.parent):
        lifespan.start_task(_write_firewall_reports(store, wyoming.port))
    if period := systemd_notify.get_watchdog_seconds():
        systemd_notify.set_watchdog_timeout(period)
        lifespan.start_task(send_heartbeats(store, period))
        # systemd does not see an in-place restart, so the watchdog must allow for a full start-up.
        lifespan.callback(systemd_notify.set_watchdog_timeout, systemd_notify.START_TIMEOUT_SECONDS)
    systemd_notify.send_state("READY=1", f"STATUS=Listening at {server.get_base_url(plain=False)}")


async def send_heartbeats(store: Store, period: float) -> None:
    """Each heartbeat shows that the event loop is running and that the store responded recently."""
    loop = asyncio.get_running_loop()
    last_response_at = loop.time()

    async def probe_store() -> None:
        nonlocal last_response_at
        while True:
            with suppress(HearthError):
                await store.fetch_rows("SELECT count(*) FROM sqlite_master")
                last_response_at = loop.time()
            await asyncio.sleep(period / HEARTBEATS_PER_PERIOD)

    probe_task = asyncio.create_task(probe_store())
    try:
        while loop.time() - last_response_at < STORE_TIMEOUT_PERIODS * period:
            systemd_notify.send_state("WATCHDOG=1")
            await asyncio.sleep(period / HEARTBEATS_PER_PERIOD)
        log.error("The store is not responding, so systemd will restart the hub.")
    finally:
        probe_task.cancel()


async def _write_firewall_reports(store: Store, wyoming_port: int) -> None:
    """Each write triggers the firewall unit, which has the privilege to change the rules."""
    last_report = None
    while True:
        interfaces = await asyncio.to_thread(lan.list_interfaces)
        hosts = await list_hosts(store, wyoming_port)
        networks = tuple(chain.from_iterable(firewall.list_lan_networks(interfaces).values()))
        ports = tuple(sorted({host.port for host in hosts}))
        report = firewall.ListenerReport(wyoming_ports=ports, networks=networks)
        if report != last_report:
            await asyncio.to_thread(firewall.LISTENER_REPORT_FILE.write_text, report.model_dump_json())
            last_report = report
        await asyncio.sleep(REPORT_INTERVAL_SECONDS)
