"""The `make_picture` tool."""

import asyncio
import re
from urllib.parse import urlsplit

from pydantic import Base64Bytes, BaseModel, Field

from gateway.core.rate_limit import TokenBucket
from gateway.features.images.repository import ImageRepository
from gateway.features.images.settings import ImageSettings
from gateway.privacy.egress import EgressContext
from gateway.privacy.service_http_client import ServiceEndpoint, ServiceError, ServiceHttpClient
from gateway.privacy.ssrf_guard import NonPublicAddressError
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_nonblank_schema, build_tool_spec
from gateway.tools.service_errors import wrap_service_errors
from gateway.tools.tool import Arguments, Tool, ToolContext, ToolResult, create_error

MAX_RESPONSE_BYTES = 16 << 20  # fits a large base64-encoded PNG
MAX_STORED_BYTES = 1 << 30
MAX_IMAGES_PER_DAY = 30  # limits the API cost
REQUEST_TIMEOUT_SECONDS = 300
FILE_SIGNATURES = {"png": rb"\x89PNG\r\n", "jpg": rb"\xff\xd8\xff", "webp": rb"(?s)RIFF....WEBP"}


class _Image(BaseModel):
    b64_json: Base64Bytes | None = None
    url: str | None = None


class _GenerationResponse(BaseModel):
    data: list[_Image] = Field(min_length=1)


class ImageTools:
    def __init__(self, settings: ImageSettings, client: ServiceHttpClient, images: ImageRepository) -> None:
        self._settings, self._client, self._images = settings, client, images
        self._rate_limit = TokenBucket(MAX_IMAGES_PER_DAY, MAX_IMAGES_PER_DAY / 86400)

    def build_tool(self) -> Tool:
        description = "Draw or generate a picture from a description."
        properties = {"description": build_nonblank_schema("What the picture shows", 1000)}
        return Tool(
            build_tool_spec("make_picture", description, properties, "description"),
            "pictures",
            wrap_service_errors("picture_failed", self._make_image),
            risk="low",
            destination=self._settings.url,
            timeout=REQUEST_TIMEOUT_SECONDS + 30,
            background=True,
        )

    async def _make_image(self, arguments: Arguments, context: ToolContext) -> ToolResult:
        language, prompt = context.caller.language, arguments["description"]
        if await self._images.count_bytes() > MAX_STORED_BYTES:
            return create_error(
                FORMATTERS[language].render_verbatim("pictures_full"), "The images exceed 1 GiB."
            )
        if self._rate_limit.get_wait_seconds():
            diagnosis = f"The limit is {MAX_IMAGES_PER_DAY} images per day."
            return create_error(FORMATTERS[language].render_verbatim("rate_limited"), diagnosis)
        self._rate_limit.take_token()
        data = await self._request_image(context.create_egress_context("a picture"), prompt)
        extensions = (name for name, signature in FILE_SIGNATURES.items() if re.match(signature, data))
        if not (extension := next(extensions, None)):
            raise ServiceError("The response is not a PNG, JPEG or WebP image.")
        image_id = await self._images.insert_image(context.caller.owner_id, prompt, extension, data)
        return ToolResult("ok", FORMATTERS[language].render_verbatim("picture_made", id=image_id), values=())

    async def _request_image(self, context: EgressContext, prompt: str) -> bytes:
        settings, client = self._settings, self._client
        # Some models reject `response_format`, so both base64 and URL responses are accepted.
        body = {"model": settings.model, "prompt": prompt, "n": 1, "size": settings.size}
        endpoint = ServiceEndpoint(f"{settings.url}/images/generations", settings.api_key_env)
        response = await client.post(context, endpoint, body, MAX_RESPONSE_BYTES, REQUEST_TIMEOUT_SECONDS)
        image = (await asyncio.to_thread(_GenerationResponse.model_validate_json, response.body)).data[0]
        if image.b64_json:
            return image.b64_json
        url = image.url or ""
        if urlsplit(url)[:2] == urlsplit(settings.url)[:2]:
            return (await client.get(context, ServiceEndpoint(url), max_bytes=MAX_RESPONSE_BYTES)).body
        try:
            return (await client.get_public(context, url, MAX_RESPONSE_BYTES)).body
        except NonPublicAddressError:
            raise ServiceError("The response has no image URL, or a private one.") from None
