"""Reconnection: rediscovers the hub, fetches a rotated token, and retries with exponential backoff."""

import asyncio
import logging
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from typing import NoReturn

from hearth_satellite import discovery
from hearth_satellite.credentials import Credentials
from hearth_satellite.errors import RequestRejectedError, UnpairedError
from hearth_satellite.hub_client import HubClient, get_string_field, is_loopback
from hearth_satellite.messages import ConnectionListener

Transport = Callable[[Credentials, ConnectionListener], Awaitable[None]]

MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.25, 10
MDNS_DELAY_SECONDS = 1  # the last known address is probed for this long before mDNS is queried
STABLE_CONNECTION_SECONDS = 10  # a connection that lasts this long resets the backoff

log = logging.getLogger(__name__)


class ReconnectingClient:
    def __init__(
        self, credentials: Credentials, transport: Transport, save_credentials: Callable[[Credentials], None]
    ) -> None:
        self.credentials = credentials
        self._transport, self._save_credentials = transport, save_credentials

    async def run(self, listener: ConnectionListener) -> NoReturn:
        backoff, logged_reason = MIN_BACKOFF_SECONDS, ""
        while True:
            connected_at = None
            try:
                await self._update_credentials(replace(self.credentials, hub=await self._locate_hub()))
                connected_at = time.monotonic()
                await self._run_transport(listener)
                reason = "closed by the hub"
            except OSError as error:
                reason = str(error) or "timed out"
            if connected_at and time.monotonic() - connected_at > STABLE_CONNECTION_SECONDS:
                backoff, logged_reason = MIN_BACKOFF_SECONDS, ""
            if not logged_reason:  # log once per outage
                log.info("No connection to the hub: %s. Retrying.", logged_reason := reason)
            # Jitter prevents all devices from reconnecting simultaneously.
            await asyncio.sleep(backoff * random.uniform(0.5, 1))
            backoff = min(backoff * 2, MAX_BACKOFF_SECONDS)

    async def _run_transport(self, listener: ConnectionListener) -> None:
        try:
            await self._transport(self.credentials, listener)
        except RequestRejectedError as error:
            if error.code not in ("bad_token", "revoked"):
                raise
            await self._fetch_token()
            await self._transport(self.credentials, listener)

    async def _fetch_token(self) -> None:
        current = self.credentials
        try:
            body = await asyncio.to_thread(current.hub.post, "/pair/token", id=current.id, key=current.key)
        except RequestRejectedError as error:
            if error.code in ("bad_token", "revoked"):
                cause = "has revoked" if error.code == "revoked" else "does not know"
                raise UnpairedError(f"The hub {cause} this device. Run `hearth-satellite pair`.") from None
            raise
        await self._update_credentials(replace(current, token=get_string_field(body, "token")))

    async def _locate_hub(self) -> HubClient:
        """Return the hub at its current address. Each candidate is verified against the pinned CA."""
        hub = self.credentials.hub
        probe = asyncio.create_task(asyncio.to_thread(hub.probe_address, hub.host, hub.tls_port))
        probe.add_done_callback(lambda task: task.cancelled() or task.exception())  # mark as retrieved
        await asyncio.wait([probe], timeout=MDNS_DELAY_SECONDS)
        if not (probe.done() and not probe.exception()) and not is_loopback(hub.host):
            for endpoint in await discovery.discover_hubs(hub.id):
                if probe.done() and not probe.exception():
                    break
                with suppress(OSError):
                    return await asyncio.to_thread(hub.probe_address, endpoint.host, endpoint.tls_port)
        return await probe

    async def _update_credentials(self, credentials: Credentials) -> None:
        if credentials != self.credentials:
            self.credentials = credentials
            try:
                await asyncio.to_thread(self._save_credentials, credentials)
            except OSError as error:  # e.g. a read-only SD card; the key and mDNS recover it on restart
                log.warning("Cannot save the credentials: %s", error)
