"""HTTP client for online services. Each request is written to the egress log, unredacted, before sending."""

import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver
from yarl import URL

from gateway.core.declarations import Json
from gateway.privacy.egress import CONNECT_TIMEOUT_SECONDS, EgressContext, EgressGateway
from gateway.privacy.settings import EndpointSettings
from gateway.privacy.ssrf_guard import NonPublicAddressError, PublicResolver, validate_public_url

MAX_RESPONSE_BYTES = 4 << 20  # after decompression; the longest articles are about half of this
MAX_REDIRECTS = 5
REQUEST_TIMEOUT_SECONDS = 20
REDIRECT_STATUSES = (301, 302, 303, 307, 308)

type ResolverFactory = Callable[[], AbstractResolver]


class ServiceError(Exception):
    """The message contains no secret. `safe_to_retry` means that the service certainly did not act."""

    def __init__(self, message: str, *, safe_to_retry: bool = True) -> None:
        super().__init__(message)
        self.safe_to_retry = safe_to_retry


@dataclass(frozen=True, slots=True)
class ServiceEndpoint:
    url: str
    token_env: str | None = None
    url_env: str | None = None  # the environment variable that held `url`; logged instead of the path

    @classmethod
    def from_settings(cls, settings: EndpointSettings) -> ServiceEndpoint:
        url = settings.url or read_secret(settings.url_env or "").replace("webcal://", "https://", 1)
        return cls(url, settings.token_env, settings.url_env)


@dataclass(frozen=True, slots=True)
class ServiceResponse:
    url: str
    content_type: str
    charset: str | None
    body: bytes


def read_secret(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value and value.isprintable()):
        raise ServiceError(f"Set the environment variable {variable} to one line, and restart the hub.")
    return value


def convert_connection_error(peer: str, error: Exception) -> ServiceError:
    """Omits the message of `error`, because aiohttp includes the URL, which may be a secret."""
    is_unsent = isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError)
    return ServiceError(f"No response from {peer}: {type(error).__name__}.", safe_to_retry=is_unsent)


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    body = bytearray()
    async for chunk in response.content.iter_chunked(1 << 16):
        body += chunk
        if len(body) > max_bytes:
            raise ServiceError(f"The response is larger than {max_bytes >> 20} MiB.", safe_to_retry=False)
    return bytes(body)


class ServiceHttpClient:
    def __init__(
        self, egress: EgressGateway, create_resolver: ResolverFactory = aiohttp.ThreadedResolver
    ) -> None:
        self._egress, self._create_resolver = egress, create_resolver

    async def get(
        self,
        context: EgressContext,
        endpoint: ServiceEndpoint,
        query: Mapping[str, str] | None = None,
        max_bytes: int = MAX_RESPONSE_BYTES,
    ) -> ServiceResponse:
        """GET from a configured service, which may have a private address."""
        url = _parse_url(endpoint.url).extend_query(query)
        return await self._follow_redirects(context, endpoint, url, max_bytes, public_only=False)

    async def get_public(
        self, context: EgressContext, url: str, max_bytes: int = MAX_RESPONSE_BYTES
    ) -> ServiceResponse:
        """GET an untrusted `url`. Raises `NonPublicAddressError` if it or a redirect is not public."""
        endpoint = ServiceEndpoint(url)
        return await self._follow_redirects(context, endpoint, _parse_url(url), max_bytes, public_only=True)

    async def post(
        self,
        context: EgressContext,
        endpoint: ServiceEndpoint,
        body: Json,
        max_bytes: int = MAX_RESPONSE_BYTES,
        timeout_seconds: float = REQUEST_TIMEOUT_SECONDS,
    ) -> ServiceResponse:
        """POST a `str` body as plain text, and any other as JSON. Redirects are not followed."""
        is_text = isinstance(body, str)
        data = (body if is_text else json.dumps(body, ensure_ascii=False)).encode()
        content_type = {"Content-Type": "text/plain; charset=utf-8" if is_text else "application/json"}
        async with self._open_session(public_only=False, timeout_seconds=timeout_seconds) as session:
            url, headers = _parse_url(endpoint.url), _build_auth_headers(endpoint) | content_type
            await self._egress.log_unredacted_request(context, _format_logged_url(url, endpoint), body)
            async with session.post(url, data=data, headers=headers, allow_redirects=False) as response:
                return await _read_response(response, max_bytes)

    async def _follow_redirects(
        self, context: EgressContext, endpoint: ServiceEndpoint, url: URL, max_bytes: int, public_only: bool
    ) -> ServiceResponse:
        async with self._open_session(public_only=public_only) as session:
            host, origin = url.host, (url.scheme, url.host, url.port)
            for _ in range(MAX_REDIRECTS + 1):
                url = url.with_fragment(None)
                if public_only:
                    validate_public_url(url)
                headers = _build_auth_headers(endpoint) if (url.scheme, url.host, url.port) == origin else {}
                await self._egress.log_unredacted_request(context, _format_logged_url(url, endpoint), "")
                async with session.get(url, headers=headers, allow_redirects=False) as response:
                    if response.status not in REDIRECT_STATUSES or "Location" not in response.headers:
                        return await _read_response(response, max_bytes)
                    url = url.join(_parse_url(response.headers["Location"]))
                if not public_only and url.host != host:  # only the configured host is trusted
                    redirect = ServiceEndpoint(str(url), url_env=endpoint.url_env)
                    try:
                        return await self._follow_redirects(context, redirect, url, max_bytes, True)
                    except NonPublicAddressError:
                        raise ServiceError("The URL redirects to another, private host.") from None
        raise ServiceError(f"The URL redirects more than {MAX_REDIRECTS} times.")

    @asynccontextmanager
    async def _open_session(
        self, *, public_only: bool, timeout_seconds: float = REQUEST_TIMEOUT_SECONDS
    ) -> AsyncIterator[aiohttp.ClientSession]:
        resolver = PublicResolver(self._create_resolver()) if public_only else self._create_resolver()
        try:
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=resolver, use_dns_cache=False),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"User-Agent": "Hearth"},
                timeout=aiohttp.ClientTimeout(timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS),
            ) as session:
                yield session
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise convert_connection_error("the service", error) from None


def _parse_url(url: str) -> URL:
    try:
        return URL(url)
    except ValueError:
        raise ServiceError("The URL is invalid.") from None


def _build_auth_headers(endpoint: ServiceEndpoint) -> dict[str, str]:
    return {"Authorization": f"Bearer {read_secret(endpoint.token_env)}"} if endpoint.token_env else {}


def _format_logged_url(url: URL, endpoint: ServiceEndpoint) -> str:
    if endpoint.url_env:
        return f"{url.scheme}://{url.host_port_subcomponent}/ (${endpoint.url_env})"
    return str(url)


async def _read_response(response: aiohttp.ClientResponse, max_bytes: int) -> ServiceResponse:
    if not 200 <= response.status < 300:
        message = f"{response.url.host} returned HTTP {response.status}."
        raise ServiceError(message, safe_to_retry=response.status < 500)
    body = await read_body(response, max_bytes)
    return ServiceResponse(str(response.url), response.content_type, response.charset, body)
