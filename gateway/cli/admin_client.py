"""Calls admin operations through the daemon's socket, or in this process if no daemon is running."""

import http.client
import json
import socket
import struct
import time
from typing import Any

from gateway.core.declarations import Json
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths, shorten_socket_path
from gateway.core.service_user import require_installed

STARTUP_TIMEOUT_SECONDS = 15  # a daemon that is starting or stopping locks the store and has no socket
POLL_INTERVAL_SECONDS = 0.1
UCRED = struct.Struct("iII")  # struct ucred: pid, uid, gid


class SocketAdminClient:
    def __init__(self, paths: DataPaths) -> None:
        self._paths = paths

    def call_operation(self, name: str, /, **arguments: Any) -> Json:
        deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
        while not (response := self.send_request(name, **arguments)):
            from gateway.store.database import StoreLockedError  # slow to import

            try:
                return call_without_daemon(self._paths, name, arguments)
            except StoreLockedError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(POLL_INTERVAL_SECONDS)
        with response:
            return json.load(response)

    def send_request(self, name: str, /, **arguments: Any) -> http.client.HTTPResponse | None:
        paths, connection = self._paths, http.client.HTTPConnection("hearth")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            with shorten_socket_path(paths.admin_socket) as path:
                connection.sock.connect(path)
        except FileNotFoundError, ConnectionRefusedError:
            connection.close()
            return None
        except PermissionError:
            if paths.is_service:
                raise AdminError("The hub is installed as a service. Put sudo before this command.") from None
            raise AdminError(f"{paths.root} belongs to another user. Run this as that user.") from None
        if paths.is_root_on_service and _get_peer_uid(connection.sock) != paths.root.stat().st_uid:
            raise AdminError(f"{paths.admin_socket} leads to another program than the hub. Remove it.")
        connection.request("POST", f"/{name}", json.dumps(arguments), {"Connection": "close"})
        response = connection.getresponse()
        if response.status != 200:
            raise AdminError(response.read().decode())
        return response


def call_without_daemon(paths: DataPaths, name: str, arguments: dict[str, Any]) -> Json:
    """Its imports are local, because a command that reaches the daemon needs none of them."""
    import asyncio

    if not paths.is_root_on_service:
        return asyncio.run(_call_in_process(paths, name, arguments))
    from gateway.cli.sandbox_runner import call_in_sandbox

    require_installed()
    paths.restore_ownership()
    return call_in_sandbox(name, arguments)


async def _call_in_process(paths: DataPaths, name: str, arguments: dict[str, Any]) -> Json:
    from gateway.admin.dispatcher import OperationDispatcher
    from gateway.app.bootstrap import open_container
    from gateway.core.settings import load_settings

    async with open_container(paths, load_settings(paths.settings_file), lock_timeout_seconds=0) as container:
        dispatcher = await container.resolve_instance(OperationDispatcher)
        return json.loads(json.dumps(await dispatcher.call_operation(name, arguments)))


def _get_peer_uid(connection: socket.socket) -> int:
    return int(UCRED.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, UCRED.size))[1])
