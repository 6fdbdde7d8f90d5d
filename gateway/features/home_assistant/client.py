"""Home Assistant client, restricted to the LAN: WebSocket for the registries, REST for everything else."""

import asyncio
import itertools
import json
import logging
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import aiohttp
from aiohttp.abc import ResolveResult
from yarl import URL

from gateway.core import lan
from gateway.core.declarations import Json
from gateway.features.home_assistant.entities import EntityCache
from gateway.features.home_assistant.registry import build_resolver, select_exposed_ids
from gateway.features.home_assistant.settings import HomeAssistantSettings
from gateway.privacy.service_http_client import ServiceError, convert_connection_error, read_body, read_secret

REQUEST_TIMEOUT_SECONDS = 10
MAX_RESPONSE_BYTES = 16 << 20  # fits the states of about 20,000 entities
MAX_STATE_REQUESTS = 24  # for more entities, one request for every state is faster
REFRESH_INTERVAL_SECONDS, RETRY_INTERVAL_SECONDS = 60, 5
NOT_ON_LAN_MESSAGE = "services.home.url is not on the LAN. Set it to Home Assistant's local address."

log = logging.getLogger(__name__)


class RequestRejectedError(ServiceError):
    """Home Assistant responded with an HTTP error status."""


class _LanResolver(aiohttp.ThreadedResolver):
    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        if not (lan_results := [result for result in results if lan.is_lan_address(result["host"])]):
            raise ServiceError(NOT_ON_LAN_MESSAGE)
        return lan_results


async def _reject_redirects(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """`ws_connect` has no `allow_redirects` option, and a redirect would disclose the token."""
    response = await send(request)
    if 300 <= response.status < 400:
        response.close()
        raise ServiceError("services.home.url redirects. Set it to the final URL.")
    return response


class HomeAssistantClient:
    def __init__(self, settings: HomeAssistantSettings, cache: EntityCache) -> None:
        self.url, self.cache = settings.url, cache
        self._settings = settings

    async def refresh_periodically(self) -> None:
        error_message = ""
        while True:
            previous_message = error_message
            try:
                await self.refresh_entities()
                error_message = ""
            except ServiceError as error:
                error_message = str(error)
            if error_message != previous_message:
                log.warning("Home Assistant: %s", error_message or "the connection is restored.")
            await asyncio.sleep(RETRY_INTERVAL_SECONDS if error_message else REFRESH_INTERVAL_SECONDS)

    async def refresh_entities(self) -> None:
        async with self._open_websocket() as send_command:
            states, assist_exposure = await send_command("get_states"), {}
            if self._settings.expose is None:
                assist_exposure = (await send_command("homeassistant/expose_entity/list"))["exposed_entities"]
            entity_ids = await asyncio.to_thread(select_exposed_ids, states, self._settings, assist_exposure)
            entries = await send_command("config/entity_registry/get_entries", entity_ids=entity_ids)
            devices = await send_command("config/device_registry/list")
            areas, floors = await send_command("config/area_registry/list"), []
            if any(area.get("floor_id") for area in areas):
                floors = await send_command("config/floor_registry/list")
            doors = self._settings.doors
            resolver = await asyncio.to_thread(build_resolver, states, entries, devices, areas, floors, doors)
            self.cache.resolver, self.cache.is_loaded = resolver, True

    async def get_states(self, entity_ids: list[str]) -> list[Json]:
        if len(entity_ids) > MAX_STATE_REQUESTS:
            async with self._open_websocket() as send_command:
                states = {state["entity_id"]: state for state in await send_command("get_states")}
                return [states[id] for id in entity_ids]
        async with self._open_session() as session:
            return [await self._send_request(session, "GET", f"states/{id}") for id in entity_ids]

    async def call_service(self, domain: str, service: str, data: Json) -> None:
        async with self._open_session() as session:
            await self._send_request(session, "POST", f"services/{domain}/{service}", data)

    async def _send_request(
        self, session: aiohttp.ClientSession, method: str, path: str, data: Json = None
    ) -> Json:
        headers = {"Authorization": f"Bearer {read_secret(self._settings.token_env)}"}
        async with session.request(method, f"{self.url}/api/{path}", json=data, headers=headers) as response:
            if not response.ok:
                raise RequestRejectedError(f"Home Assistant returned HTTP {response.status} for {path}.")
            return json.loads(await read_body(response, MAX_RESPONSE_BYTES))

    @asynccontextmanager
    async def _open_websocket(self) -> AsyncIterator[Callable[..., Awaitable[Json]]]:
        """Yield a function that sends a command and returns its result."""
        async with (
            self._open_session() as session,
            asyncio.timeout(REQUEST_TIMEOUT_SECONDS),
            session.ws_connect(f"{self.url}/api/websocket", max_msg_size=MAX_RESPONSE_BYTES) as websocket,
        ):
            message_ids = itertools.count(1)

            async def send_command(command: str, **fields: Json) -> Json:
                await websocket.send_json({"id": next(message_ids), "type": command} | fields)
                response = await asyncio.to_thread(json.loads, await websocket.receive_str())
                if not response["success"]:
                    remediation = "Use an administrator's token, or set services.home.expose."
                    raise ServiceError(f"The command {command} was rejected. {remediation}")
                return response["result"]

            await websocket.receive_json()
            await websocket.send_json({"type": "auth", "access_token": read_secret(self._settings.token_env)})
            if (await websocket.receive_json())["type"] != "auth_ok":
                raise ServiceError(f"The token in {self._settings.token_env} was rejected.")
            yield send_command

    @asynccontextmanager
    async def _open_session(self) -> AsyncIterator[aiohttp.ClientSession]:
        host = URL(self.url).raw_host or ""
        if (":" in host or host.replace(".", "").isdigit()) and not lan.is_lan_address(host):
            raise ServiceError(NOT_ON_LAN_MESSAGE)
        try:
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(resolver=_LanResolver()),
                timeout=aiohttp.ClientTimeout(REQUEST_TIMEOUT_SECONDS, connect=3),
                middlewares=[_reject_redirects],
            ) as session:
                yield session
        except (aiohttp.ClientError, OSError) as error:
            raise convert_connection_error(self.url, error) from None
        except ValueError, TypeError, KeyError, AttributeError:
            message = f"The response from {self.url} does not match Home Assistant's API."
            raise ServiceError(message, safe_to_retry=False) from None
