"""HTTP client for an MCP server. It follows no redirects, and logs external requests before sending."""

import json
from collections.abc import AsyncIterator, Mapping

import httpx2

from gateway.core import lan
from gateway.privacy.egress import CONNECT_TIMEOUT_SECONDS, MAX_RESPONSE_BYTES, EgressContext, EgressGateway

SESSION_CONTEXT = EgressContext("", "", "", "keeping in touch with an MCP server")


class McpHttpError(Exception):
    """The message contains no data from the server, so it is safe to log."""


class _SizeLimitedStream(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        byte_count = 0
        async for chunk in self._stream:
            if (byte_count := byte_count + len(chunk)) > MAX_RESPONSE_BYTES:
                raise McpHttpError(f"the response is larger than {MAX_RESPONSE_BYTES >> 20} MiB")
            yield chunk

    async def aclose(self) -> None:
        await self._stream.aclose()


def create_mcp_http_client(
    egress: EgressGateway, headers: Mapping[str, str], external_name: str | None
) -> httpx2.AsyncClient:
    """`external_name` is the server's name in the egress log; if None, it must be on the LAN. Blocking."""

    async def check_request(request: httpx2.Request) -> None:
        request.headers.pop("Cookie", None)  # cookies would bypass the egress log
        if external_name:
            body = json.loads(request.content) if request.content else {"http": request.method}
            if body.get("method") != "tools/call":  # the tool executor logs those, with the turn id
                await egress.log_unredacted_request(SESSION_CONTEXT, external_name, body)
        elif not await lan.is_lan_url(str(request.url)):
            raise McpHttpError('it has "local": true, but its URL is not on the LAN')

    async def check_response(response: httpx2.Response) -> None:
        if response.has_redirect_location:  # the MCP SDK follows some redirects
            raise McpHttpError("it redirects. Configure the final URL, which may differ by a trailing /")
        if response.status_code in (401, 403) and response.request.method == "POST":
            raise McpHttpError(f'it returned HTTP {response.status_code}. Check the token in its "headers"')
        if response.headers.get("Content-Encoding", "identity") != "identity":
            raise McpHttpError("it ignores Accept-Encoding: identity, so the response size is unknown")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _SizeLimitedStream(response.stream)

    return httpx2.AsyncClient(
        headers={**headers, "Accept-Encoding": "identity"},
        timeout=httpx2.Timeout(None, connect=CONNECT_TIMEOUT_SECONDS),  # the caller times out each request
        trust_env=False,
        event_hooks={"request": [check_request], "response": [check_response]},
    )
