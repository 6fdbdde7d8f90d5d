import asyncio

from gateway.core.clock import Clock
from gateway.core.injection import Lifespan
from gateway.core.settings import Settings
from gateway.features.home_assistant.entities import EntityCache
from gateway.features.home_assistant.intents import get_recognizer
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.tools.registry import ToolRegistry
from gateway.tools.schedule import Schedule


async def setup(
    section: HomeAssistantSettings | None,
    settings: Settings,
    cache: EntityCache,
    schedule: Schedule,
    clock: Clock,
    registry: ToolRegistry,
    lifespan: Lifespan,
) -> None:
    if section:
        from gateway.features.home_assistant.client import HomeAssistantClient
        from gateway.features.home_assistant.controller import HomeController
        from gateway.features.home_assistant.tools import HomeAssistantTools

        client = HomeAssistantClient(section, cache)
        lifespan.start_task(client.refresh_periodically())
        controller = HomeController(client, schedule, settings.zone, clock)
        registry.register_tools("home", HomeAssistantTools(client, controller, settings).build_tools())
        await asyncio.to_thread(get_recognizer, settings.language)  # other languages load on first use
