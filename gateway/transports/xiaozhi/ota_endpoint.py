"""The OTA endpoint, called at each boot. Returns the WebSocket URL, time, firmware and activation code."""

import re
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Annotated

from aiohttp import web
from pydantic import AfterValidator, BaseModel
from yarl import URL

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.core.errors import ErrorCode, HearthError
from gateway.core.json_parsing import parse_model
from gateway.core.settings import Settings
from gateway.fleet.device_registry import Device
from gateway.fleet.pairing import PairingRequest, PairingWindow
from gateway.fleet.updates.rollout_policy import Report
from gateway.fleet.updates.rollouts import RolloutManager
from gateway.transports.http.request_context import DeviceRequest, read_body
from gateway.transports.xiaozhi.repository import DeviceIdentity, IdentityRepository

WEBSOCKET_PATH = "/xiaozhi/v1/"
MAX_BODY_BYTES = 64 << 10  # the firmware sends about 1.5 KiB
# The firmware inserts the SSID unescaped and in any encoding, so it is removed before parsing.
_SSID_PATTERN = re.compile(rb'"ssid":".{0,32}",(?="rssi")', re.DOTALL)

ShortString = Annotated[str, AfterValidator(lambda text: "".join(filter(str.isprintable, text[:64])))]


class Application(BaseModel, frozen=True):
    version: ShortString = ""


class Board(BaseModel, frozen=True):
    type: ShortString = ""
    name: ShortString = ""  # the build variant; variants of one type have incompatible images


class CheckInRequest(BaseModel, frozen=True):
    application: Application = Application()
    board: Board = Board()


@dataclass
class OtaEndpoint:
    identities: IdentityRepository
    window: PairingWindow
    rollouts: RolloutManager
    settings: Settings
    clock: Clock = SYSTEM_CLOCK

    async def check_in_by_identity(self, request: web.Request) -> web.Response:
        identity, report, origin = _parse_identity(request), await _read_report(request), _get_origin(request)
        if device := await self.identities.claim_device(identity):
            return await self._build_device_response(origin, device, report)
        # Also 200 for an unknown device: after ten errors the firmware falls back to the vendor's server.
        body = self._build_server_config(origin, "")
        pairing_request = PairingRequest(request.remote or "", "", report.hardware, report.version, "xiaozhi")
        on_paired = partial(self.identities.link_device, identity)
        try:
            code = self.window.assign_code(identity.digest.hex(), pairing_request, on_paired).code or ""
            message = f"Hearth\n{code}" if code else "Its code has been used. Pair it again in two minutes."
        except HearthError as error:
            code, message = "", error.message
        if code:  # clear the stored vendor endpoint; only the last check-in selects the protocol
            body["mqtt"] = {"endpoint": ""}
        # The firmware polls only if given a challenge. Only the vendor could verify the response.
        body["activation"] = {"code": code, "message": message, "challenge": "hearth"}
        return web.json_response(body)

    async def check_in_by_token(self, request: DeviceRequest) -> web.Response:
        origin, report = _get_origin(request.http), await _read_report(request.http)
        return await self._build_device_response(origin, request.device, report)

    async def poll_activation(self, request: web.Request) -> web.Response:
        device = await self.identities.find_device(_parse_identity(request))
        return web.json_response({}, status=200 if device else 202)

    async def _build_device_response(self, origin: URL, device: Device, report: Report) -> web.Response:
        body = self._build_server_config(origin, device.token)
        if offer := await self.rollouts.check_in(device.id, report):
            # A non-numeric version crashes the firmware. `force` leaves the comparison to the rollout.
            numbers = re.findall(r"[0-9]{1,9}", offer.release.manifest.version)
            url = origin.with_path(f"/d/{device.token}/v1/firmware/image")
            body["firmware"] = {"version": ".".join(numbers) or "0", "url": str(url), "force": 1}
        return web.json_response(body)

    def _build_server_config(self, origin: URL, token: str) -> dict[str, Json]:
        now = self.clock.get_datetime(self.settings.zone)
        url = origin.with_scheme(origin.scheme.replace("http", "ws")).with_path(WEBSOCKET_PATH)
        return {
            "websocket": {"url": str(url), "token": token, "version": 1},
            "server_time": {
                "timestamp": round(now.timestamp() * 1000),
                "timezone_offset": (now.utcoffset() or timedelta()) // timedelta(minutes=1),
            },
        }


def _parse_identity(request: web.Request) -> DeviceIdentity:
    if request.method == "GET" and "Device-Id" not in request.headers:
        message = "This is the right address. Type it on the xiaozhi's set-up page."
        raise HearthError(ErrorCode.BAD_REQUEST, message)
    mac, client_id = request.headers.get("Device-Id", ""), request.headers.get("Client-Id", "")
    return DeviceIdentity.from_headers(mac, client_id, request.remote or "")


async def _read_report(request: web.Request) -> Report:
    body = await read_body(request, MAX_BODY_BYTES)
    check_in = parse_model(CheckInRequest, _SSID_PATTERN.sub(b"", body) or b"{}")
    return Report(hardware=check_in.board.name or check_in.board.type, version=check_in.application.version)


def _get_origin(request: web.Request) -> URL:
    """Return the origin that the device used, which may be a hostname or any of the hub's addresses."""
    try:
        origin = URL.build(scheme=request.scheme, authority=request.host).origin()
    except ValueError:
        raise HearthError(ErrorCode.BAD_REQUEST, "Host: Expected the hub's name or address.") from None
    return origin.with_port(origin.explicit_port or request.get_extra_info("sockname", ("", None))[1])
