from gateway.features.images.repository import ImageRepository
from gateway.features.images.settings import ImageSettings
from gateway.privacy.service_http_client import ServiceHttpClient
from gateway.tools.registry import ToolRegistry


async def setup(
    settings: ImageSettings | None, client: ServiceHttpClient, images: ImageRepository, registry: ToolRegistry
) -> None:
    if settings:
        from gateway.features.images.tools import ImageTools

        registry.register_tools("pictures", [ImageTools(settings, client, images).build_tool()])
