"""The connection to the paired hub, with reconnection after an address change or a token rotation."""

import time

from slots import read, write

from wearable import discovery
from wearable.async_wait import compute_backoff_ms, get_elapsed_ms, wait_for_press, wait_until
from wearable.filesystem import HUB_PATH
from wearable.http_connection import HttpConnection, HttpError, connect
from wearable.websocket_client import WebSocket

STABLE_CONNECTION_MS = 10_000  # a connection that lasts this long resets the backoff


class RevokedError(Exception):
    pass


class HubConnection:
    def __init__(self, board) -> None:
        self._board, self._credentials = board, read(HUB_PATH)
        self._ca, self._tls_endpoint = bytes.fromhex(self._credentials["ca"]), None

    @property
    def auth_header(self) -> str:
        return f"Authorization: Bearer {self._credentials['token']}\r\n"

    async def connect(self) -> HttpConnection:
        return await connect(self._tls_endpoint[0], self._tls_endpoint[1], self._ca)

    async def run(self, serve_socket) -> None:
        """Reconnect with backoff and call `serve_socket(socket)`, until that call returns normally."""
        failure_count = 0
        while True:
            await wait_until(self._board.is_online)
            last_endpoint = self._credentials["place"]
            endpoints = await discovery.find_endpoints(last_endpoint) if failure_count else [last_endpoint]
            for endpoint in endpoints:
                opened_at = None
                try:
                    await self._identify_hub(endpoint)
                    async with await self.connect() as connection:
                        socket = await self._open_socket(connection, endpoint)
                        opened_at = time.ticks_ms()
                        return await serve_socket(socket)
                except RevokedError:
                    raise
                except Exception as error:  # includes malformed responses from an unrelated host
                    print("no hub at", endpoint[0], repr(error))
                if opened_at is not None:
                    if not 0 <= get_elapsed_ms(opened_at) < STABLE_CONNECTION_MS:  # negative after wraparound
                        failure_count = 0
                    break
            await wait_for_press(self._board, compute_backoff_ms(failure_count))  # a press retries now
            failure_count += 1

    async def _identify_hub(self, endpoint: list) -> None:
        """Check the hub's CA and set the clock for TLS. A forged time is useless without the hub's key."""
        hub_info = await discovery.fetch_hub_info(endpoint)
        if hub_info["ca"] != self._ca:
            raise ValueError("the hub has another CA")
        self._board.set_clock(hub_info["time"])
        self._tls_endpoint = endpoint[0], hub_info["tls_port"]

    async def _open_socket(self, connection, endpoint: list) -> WebSocket:
        socket = WebSocket(connection)
        try:
            await socket.open("/v1/voice", self.auth_header)
        except HttpError as error:
            if error.args[0] not in ("bad_token", "rotated", "revoked"):
                raise
            self._save_field("token", await self._fetch_token(connection))
            await socket.open("/v1/voice", self.auth_header)
        self._save_field("place", endpoint)
        return socket

    async def _fetch_token(self, connection) -> str:
        try:
            fields = {"id": self._credentials["id"], "key": self._credentials["key"]}
            return (await connection.request_json("/pair/token", fields=fields))["token"]
        except HttpError as error:
            if error.args[0] in ("bad_token", "revoked"):
                raise RevokedError from None
            raise

    def _save_field(self, key: str, value) -> None:
        if self._credentials[key] != value:
            self._credentials[key] = value
            write(HUB_PATH, self._credentials)
