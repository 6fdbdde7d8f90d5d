"""Setup of the WebSocket transport."""

from gateway.transports.http.api import DeviceApi
from gateway.transports.websocket.connection import WebSocketEndpoint


def setup(api: DeviceApi, endpoint: WebSocketEndpoint) -> None:
    api.endpoints["GET", "/voice"] = endpoint.serve_websocket
    api.app.on_shutdown.append(endpoint.close)
