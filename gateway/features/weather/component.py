from gateway.core.clock import Clock
from gateway.core.settings import Settings
from gateway.features.weather.settings import WeatherSettings
from gateway.privacy.service_http_client import ServiceHttpClient
from gateway.tools.registry import ToolRegistry


async def setup(
    settings: WeatherSettings | None,
    client: ServiceHttpClient,
    hub_settings: Settings,
    clock: Clock,
    registry: ToolRegistry,
) -> None:
    if settings and settings.enabled:
        from gateway.features.weather.tools import WeatherTools

        registry.register_tools("weather", [WeatherTools(settings, client, hub_settings, clock).build_tool()])
