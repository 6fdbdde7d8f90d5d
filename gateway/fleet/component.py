"""Starts presence tracking and mDNS."""

from gateway.core.injection import Lifespan
from gateway.core.settings import Settings
from gateway.fleet.discovery import advertise_hub
from gateway.fleet.pairing import PairingWindow
from gateway.fleet.pairing_codes import get_hub_id
from gateway.fleet.presence import PresenceTracker


def setup(presence: PresenceTracker, window: PairingWindow, settings: Settings, lifespan: Lifespan) -> None:
    lifespan.start_task(presence.run_save_loop())
    if settings.discovery.enabled:
        server = settings.server
        ports = {"port": server.port, "tls_port": server.tls_port}
        lifespan.start_task(advertise_hub(server.host, get_hub_id(window.fingerprint), ports))
