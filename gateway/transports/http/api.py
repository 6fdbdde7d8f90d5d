"""HTTP server for devices: LAN check, authentication, routing and error responses."""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from gateway.core import lan
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.settings import ServerSettings
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.fleet.presence import PresenceTracker
from gateway.pipeline.health import HealthMonitor
from gateway.transports.http.request_context import ERROR_HEADER, DeviceRequest, get_bearer_token

Endpoint = Callable[[DeviceRequest], Awaitable[web.StreamResponse]]

MAX_REQUESTS_PER_DEVICE = 16  # concurrent; each may hold an upload in memory

_CODES_BY_STATUS = {
    400: [ErrorCode.BAD_JSON, ErrorCode.BAD_REQUEST, ErrorCode.BAD_AUDIO, ErrorCode.EMPTY_REPLY],
    401: [ErrorCode.NO_TOKEN, ErrorCode.BAD_TOKEN, ErrorCode.REVOKED, ErrorCode.ROTATED],
    403: [
        ErrorCode.TLS_REQUIRED, ErrorCode.NOT_ON_LAN,
        ErrorCode.PAIRING_CLOSED, ErrorCode.BAD_CODE, ErrorCode.TOO_MANY_ATTEMPTS,
    ],
    404: [ErrorCode.NOT_FOUND],
    408: [ErrorCode.AUDIO_STALLED],
    413: [ErrorCode.TOO_LARGE, ErrorCode.AUDIO_TOO_LONG],
    429: [ErrorCode.RATE_LIMITED],
    500: [ErrorCode.INTERNAL],
}  # fmt: skip
STATUS_BY_ERROR_CODE = {code: status for status, codes in _CODES_BY_STATUS.items() for code in codes}

# Clients append their path to a configured URL, which may end in /v1 or be a complete endpoint.
_PATH_PATTERN = re.compile(
    r"(?:/d/(?P<token>[^/]+))?(?:(?:/v1)*/chat/completions(?=/.))?(?:/v1)*(?P<endpoint>.*?)/?"
)


def build_error_response(error: HearthError, status: int | None = None) -> web.Response:
    status = status or STATUS_BY_ERROR_CODE.get(error.code, 503)
    error_type = "invalid_request_error" if status < 500 else "server_error"
    headers = {ERROR_HEADER: error.code.value}
    headers |= {"Retry-After": "1"} if status == 429 else {"x-should-retry": "false"}
    headers |= {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    body = {"error": {"code": error.code, "message": error.message, "type": error_type, "param": None}}
    return web.json_response(body, status=status, headers=headers)


def check_peer(address: str) -> None:
    if not lan.is_lan_address(address):
        raise HearthError(ErrorCode.NOT_ON_LAN, "Hearth accepts requests only from the local network.")


@web.middleware
async def _lan_only_middleware(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        check_peer(request.remote or "")
        return await handler(request)
    except HearthError as error:
        return build_error_response(error)


class DeviceApi:
    """Authenticates each request for `endpoints`. A route added directly to `app` must do so itself."""

    def __init__(
        self,
        registry: DeviceRegistry,
        presence: PresenceTracker,
        settings: ServerSettings,
        health: HealthMonitor,
    ) -> None:
        self._registry, self._presence, self._settings, self._health = registry, presence, settings, health
        self._request_counts: Counter[str] = Counter()
        self.endpoints: dict[tuple[str, str], Endpoint] = {}  # by method and path below /v1
        self.app = web.Application(middlewares=[_lan_only_middleware])
        self.app.router.add_route("*", "/{path:(?s:.*)}", self._dispatch_request)

    async def serve_endpoint(
        self, request: web.Request, endpoint: Endpoint, token: str | None = None
    ) -> web.StreamResponse:
        """Authenticate with `token`, or else the Authorization header, and run `endpoint`."""
        device, task = self._authenticate_device(request, token), asyncio.current_task()
        self._presence.update_status(device.id)
        if self._request_counts[device.id] >= MAX_REQUESTS_PER_DEVICE:
            message = f"The limit is {MAX_REQUESTS_PER_DEVICE} concurrent requests per device."
            raise HearthError(ErrorCode.RATE_LIMITED, message)
        device_request = DeviceRequest(request, device, partial(self._registry.get_caller, device))

        def end_request() -> None:
            if device_request.on_invalidated:
                device_request.on_invalidated(self._registry.get_invalidation_error(device))
            elif task:
                task.cancel()

        self._request_counts[device.id] += 1
        try:
            with self._registry.watch_token(device, end_request):
                return await endpoint(device_request)
        finally:
            self._request_counts[device.id] -= 1

    async def _dispatch_request(self, request: web.Request) -> web.StreamResponse:
        if request.path == "/healthz":
            try:
                await self._health.require_healthy()
            except HearthError as error:
                return build_error_response(error, 503)
            degraded = self._health.list_degraded_engines()
            return web.json_response({"status": "ok"} | ({"degraded": degraded} if degraded else {}))
        match = _PATH_PATTERN.fullmatch(re.sub(r"/+", "/", request.path).strip())
        if match and (endpoint := self.endpoints.get((request.method, match["endpoint"]))):
            return await self.serve_endpoint(request, endpoint, match["token"])
        base = f"{request.scheme}://{request.host}{'/d/TOKEN' if match and match['token'] else ''}/v1"
        available = ", ".join(f"{method} {base}{path}" for method, path in self.endpoints)
        raise HearthError(ErrorCode.NOT_FOUND, f"Unknown endpoint. The base URL is {base}. Use {available}.")

    def _authenticate_device(self, request: web.Request, path_token: str | None) -> Device:
        # The path takes precedence: a client that uses it may also send a placeholder API key.
        if not (token := path_token or get_bearer_token(request)):
            message = "Send `Authorization: Bearer TOKEN`. `hearth device add` creates a token."
            raise HearthError(ErrorCode.NO_TOKEN, message)
        device = self._registry.authenticate_token(token)
        if not (request.secure or device.plain or lan.is_loopback(request.remote)):
            message = f"Use https on port {self._settings.tls_port}, or add the device with --plain."
            raise HearthError(ErrorCode.TLS_REQUIRED, message)
        return device
