from gateway.features.web_search.settings import SearchSettings
from gateway.privacy.service_http_client import ServiceHttpClient
from gateway.tools.registry import ToolRegistry


async def setup(settings: SearchSettings | None, client: ServiceHttpClient, registry: ToolRegistry) -> None:
    if settings:
        from gateway.features.web_search.tools import SearchTools

        registry.register_tools("web-search", [SearchTools(settings, client).build_tool()])
