"""Sets up the web console."""

import asyncio

from gateway.console.server import ConsoleServer
from gateway.transports.http.api import DeviceApi


async def setup(console: ConsoleServer, api: DeviceApi) -> None:
    await asyncio.to_thread(console.load_files)
    console.add_routes(api.app)
