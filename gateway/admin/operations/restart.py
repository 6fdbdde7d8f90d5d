"""Restarting the daemon within its process."""

import asyncio
import secrets

from gateway.core.declarations import Json, declare_operation
from gateway.core.paths import DataPaths
from gateway.core.settings import load_settings
from gateway.deploy.provision import list_required_models
from gateway.fleet.device_registry import DeviceRegistry


class RestartSignal:
    """`hearth serve` waits for `requested`, and then re-executes itself."""

    def __init__(self) -> None:
        self.requested = asyncio.Event()
        self.lock = asyncio.Lock()  # serializes changes to the settings
        self.run_id = secrets.token_hex(4)  # lets the console detect that the restart has finished


@declare_operation(
    "restart", "have the running hub read its settings again", console=True, requires_daemon=True
)
async def restart_daemon(restart: RestartSignal, paths: DataPaths, devices: DeviceRegistry, /) -> Json:
    """Raises AdminError, and does not restart, if the settings or the models that they name are invalid."""
    settings = await asyncio.to_thread(load_settings, paths.settings_file)
    await asyncio.to_thread(list_required_models, paths, settings, devices.languages)
    restart.requested.set()
    return {"restarting": True}
