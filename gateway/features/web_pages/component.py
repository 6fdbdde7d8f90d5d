from gateway.features.web_pages.settings import WebPageSettings
from gateway.memory.memory_store import MemoryStore
from gateway.privacy.service_http_client import ServiceHttpClient
from gateway.tools.registry import ToolRegistry


async def setup(
    settings: WebPageSettings | None, client: ServiceHttpClient, memories: MemoryStore, registry: ToolRegistry
) -> None:
    if settings and settings.enabled:
        from gateway.features.web_pages.tools import WebPageTools

        registry.register_tools("web-pages", WebPageTools(client, memories).build_tools())
