"""Setup of the MQTT transport, with a managed or an external broker."""

import asyncio
import ssl

from gateway.core.async_wait import wait_for_event
from gateway.core.injection import Lazy, Lifespan, ListeningSockets
from gateway.fleet.device_registry import DeviceRegistry
from gateway.transports.mqtt.bridge import Broker, MqttBridge
from gateway.transports.mqtt.external_broker import ExternalBroker
from gateway.transports.mqtt.managed_broker import ManagedBroker
from gateway.transports.mqtt.settings import MqttSettings

STARTUP_TIMEOUT_SECONDS = 3  # startup continues without the broker after this


async def validate_settings(settings: MqttSettings, get_broker: Lazy[ExternalBroker]) -> None:
    """Runs before the models load, so that an error in `[mqtt]` is reported immediately."""
    if settings.enabled and settings.url:
        await get_broker()


async def setup(
    bridge: MqttBridge,
    external_broker: ExternalBroker | None,
    get_managed_broker: Lazy[ManagedBroker],
    registry: DeviceRegistry,
    sockets: ListeningSockets,
    tls: ssl.SSLContext,
    lifespan: Lifespan,
) -> None:
    broker: Broker | None = external_broker
    if listener := sockets.get("mqtt.port"):
        broker = managed = await get_managed_broker()
        lifespan.start_task(managed.run())
        server = await asyncio.start_server(managed.relay_connection, sock=listener, ssl=tls)
        lifespan.callback(server.close)
    if broker:
        lifespan.start_task(bridge.run(broker))
        await wait_for_event(bridge.connected, STARTUP_TIMEOUT_SECONDS)
        registry.propagation_waiters.append(bridge.wait_for_logins)
