"""Setup of the xiaozhi transport."""

from aiohttp import web

from gateway.transports.http.api import DeviceApi
from gateway.transports.xiaozhi.connection import XiaozhiEndpoint
from gateway.transports.xiaozhi.ota_endpoint import WEBSOCKET_PATH, OtaEndpoint

# Users type the URL by hand, so the likely variants are all routed.
OTA_PATHS = ("/xiaozhi", "/xiaozhi/ota")


def setup(api: DeviceApi, ota: OtaEndpoint, endpoint: XiaozhiEndpoint) -> None:
    async def serve_websocket(request: web.Request) -> web.StreamResponse:
        return await api.serve_endpoint(request, endpoint.serve_websocket)

    async def check_in_by_token(request: web.Request) -> web.StreamResponse:
        return await api.serve_endpoint(request, ota.check_in_by_token, request.match_info["token"])

    for path in (WEBSOCKET_PATH, WEBSOCKET_PATH.rstrip("/")):
        api.app.router.add_get(path, serve_websocket, allow_head=False)
    for path in OTA_PATHS:
        api.app.router.add_post(f"{path}/activate", ota.poll_activation)
        for variant in (path, f"{path}/"):
            api.app.router.add_post(f"/d/{{token}}/v1{variant}", check_in_by_token)
            for method in ("GET", "POST"):
                api.app.router.add_route(method, variant, ota.check_in_by_identity)
    api.app.on_shutdown.append(endpoint.close)
