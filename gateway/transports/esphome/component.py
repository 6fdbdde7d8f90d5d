"""Setup of the ESPHome transport."""

from gateway.core.injection import Lifespan
from gateway.store.database import Store
from gateway.transports.esphome.audio_endpoint import AUDIO_PATH, AudioEndpoint
from gateway.transports.esphome.reconnect_supervisor import ReconnectSupervisor
from gateway.transports.esphome.repository import list_devices
from gateway.transports.http.api import DeviceApi


async def setup(
    supervisor: ReconnectSupervisor, audio: AudioEndpoint, api: DeviceApi, store: Store, lifespan: Lifespan
) -> None:
    api.app.router.add_get(AUDIO_PATH, audio.serve_audio, allow_head=False)
    lifespan.start_task(supervisor.run())
    for device in await list_devices(store):
        supervisor.supervise_device(device)
