"""The /pair endpoints, for devices that have no token or whose token was rotated."""

import asyncio
import base64
from typing import Annotated, Self

from aiohttp import web
from pydantic import BaseModel, Field

from gateway.core.declarations import Json
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings
from gateway.fleet import certificates, pairing_codes
from gateway.fleet.device_registry import DeviceRegistry
from gateway.fleet.pairing import PairingAttempt, PairingRequest, PairingWindow
from gateway.transports.http.request_context import read_json

PROTOCOL_VERSION = 1
MAX_BODY_BYTES = 4 << 10
BODY_TIMEOUT_SECONDS = 10  # limits how long an unauthenticated client can hold a connection

ShortString = Annotated[str, Field(max_length=64)]
Hex32 = Annotated[str, Field(pattern=r"^[0-9a-fA-F]{64}$")]


class _DeviceInfo(BaseModel):
    name: ShortString = ""
    hardware: ShortString = ""
    firmware: ShortString = ""

    def to_pairing_request(self, request: web.Request) -> PairingRequest:
        return PairingRequest(request.remote or "", self.name, self.hardware, self.firmware)


class CommitRequest(_DeviceInfo):
    commitment: Hex32


class RedeemRequest(_DeviceInfo):
    secret: Annotated[str, Field(pattern=rf"^[0-9a-fA-F]{{{2 * pairing_codes.SECRET_BYTES}}}$")]
    nonce: Hex32


class PollRequest(BaseModel):
    ticket: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class RevealRequest(PollRequest):
    nonce: Hex32


class TokenRequest(BaseModel):
    id: ShortString
    key: ShortString


class PairingApi:
    def __init__(
        self, window: PairingWindow, registry: DeviceRegistry, ca: bytes, hub_info: dict[str, Json]
    ) -> None:
        self._window, self._registry, self._ca, self._hub_info = window, registry, ca, hub_info

    @classmethod
    async def create_instance(
        cls, window: PairingWindow, registry: DeviceRegistry, paths: DataPaths, settings: Settings
    ) -> Self:
        hub_info = {"port": settings.server.port, "tls_port": settings.server.tls_port}
        if mqtt_port := settings.collect_listening_ports().get("mqtt.port"):
            hub_info["mqtt_port"] = mqtt_port
        ca = await asyncio.to_thread(certificates.get_ca_der, paths)
        return cls(window, registry, ca, {**hub_info, "wake_word": settings.wake.word})

    def get_routes(self) -> list[web.RouteDef]:
        return [
            web.get("/pair/hub", self._get_hub_info),
            web.post("/pair/commit", self._handle_commit),
            web.post("/pair/reveal", self._handle_reveal),
            web.post("/pair/poll", self._handle_poll),
            web.post("/pair/redeem", self._handle_redeem),
            web.post("/pair/token", self._handle_token),
        ]

    async def _get_hub_info(self, request: web.Request) -> web.Response:
        fields = {
            "protocol": PROTOCOL_VERSION,
            "id": pairing_codes.get_hub_id(self._window.fingerprint),
            "name": certificates.HUB_HOSTNAME,
            "time": int(certificates.get_certificate_time().timestamp()),
            "pairing": bool(self._window.seconds_left),
            "ca": base64.b64encode(self._ca).decode(),
        }
        return _build_response(fields | self._hub_info)

    async def _handle_commit(self, request: web.Request) -> web.Response:
        body = await self._read_body(request, CommitRequest)
        commitment = bytes.fromhex(body.commitment)
        ticket, nonce = self._window.accept_commitment(body.to_pairing_request(request), commitment)
        return _build_response({"ticket": ticket, "nonce": nonce.hex()})

    async def _handle_reveal(self, request: web.Request) -> web.Response:
        body = await self._read_body(request, RevealRequest)
        self._window.verify_nonce(body.ticket, bytes.fromhex(body.nonce))
        return self._build_state_response(self._window.get_attempt(body.ticket))

    async def _handle_poll(self, request: web.Request) -> web.Response:
        body = await self._read_body(request, PollRequest)
        return self._build_state_response(self._window.get_attempt(body.ticket))

    async def _handle_redeem(self, request: web.Request) -> web.Response:
        body = await self._read_body(request, RedeemRequest)
        secret, nonce = bytes.fromhex(body.secret), bytes.fromhex(body.nonce)
        redemption = self._window.redeem_invitation(body.to_pairing_request(request), secret, nonce)
        try:
            # Shielded, so that a device that disconnects here gets the result when it retries.
            return self._build_state_response(await asyncio.shield(redemption))
        except AdminError as error:
            raise HearthError(ErrorCode.BAD_REQUEST, str(error)) from None

    async def _handle_token(self, request: web.Request) -> web.Response:
        body = await self._read_body(request, TokenRequest)
        return _build_response({"token": self._registry.authenticate_key(body.id, body.key).token})

    def _build_state_response(self, attempt: PairingAttempt) -> web.Response:
        if not (grant := attempt.grant):
            return _build_response({"state": "waiting", "seconds": int(self._window.seconds_left)})
        device = grant.device
        credentials = {"id": device.id, "name": device.name, "token": device.token, "key": grant.key}
        return _build_response({"state": "accepted"} | credentials)

    async def _read_body[M: BaseModel](self, request: web.Request, model: type[M]) -> M:
        if not request.secure:
            raise HearthError(ErrorCode.TLS_REQUIRED, f"Use https on port {self._hub_info['tls_port']}.")
        try:
            async with asyncio.timeout(BODY_TIMEOUT_SECONDS):
                return await read_json(request, model, MAX_BODY_BYTES)
        except TimeoutError:
            raise HearthError(ErrorCode.BAD_REQUEST, "The request body is incomplete.") from None


def _build_response(fields: Json) -> web.Response:
    return web.json_response(fields, headers={"Cache-Control": "no-store"})
