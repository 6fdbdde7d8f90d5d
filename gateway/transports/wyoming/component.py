"""Setup of the Wyoming transport."""

from gateway.core.injection import Lifespan
from gateway.transports.wyoming.server import WyomingServer


async def setup(server: WyomingServer, lifespan: Lifespan) -> None:
    await server.sync_ports()
    lifespan.start_task(server.run())
