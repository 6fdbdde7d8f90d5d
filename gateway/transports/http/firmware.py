"""Update check and image download endpoints for Hearth's firmware."""

from collections import defaultdict
from contextlib import suppress

from aiohttp import web

from gateway.core.errors import ErrorCode, HearthError
from gateway.core.rate_limit import TokenBucket
from gateway.fleet import certificates
from gateway.fleet.updates.rollout_policy import Report
from gateway.fleet.updates.rollouts import RolloutManager
from gateway.transports.http.request_context import DeviceRequest, read_json

ROLLOUT_POLL_SECONDS = 30  # while a rollout awaits the device; otherwise it uses its own interval
MAX_REPORT_BYTES = 4 << 10
REQUEST_BURST, REQUESTS_PER_SECOND = 200, 20  # per device; a request may write to the store
CHUNK_BYTES = 64 << 10  # bounds the write buffer of a slow client


class FirmwareApi:
    def __init__(self, rollouts: RolloutManager) -> None:
        self._rollouts = rollouts
        self._buckets = defaultdict[str, TokenBucket](lambda: TokenBucket(REQUEST_BURST, REQUESTS_PER_SECOND))

    async def check_in(self, request: DeviceRequest) -> web.Response:
        self._check_rate_limit(device_id := request.device.id)
        report = await read_json(request.http, Report, MAX_REPORT_BYTES)
        offer = await self._rollouts.check_in(device_id, report)
        update = offer and {
            "rollout": offer.rollout_id,
            "manifest": offer.release.manifest_bytes.decode(),
            "signature": offer.release.signature.hex(),
        }
        poll_seconds = ROLLOUT_POLL_SECONDS if self._rollouts.is_update_pending(device_id) else None
        now = int(certificates.get_certificate_time().timestamp())  # for the device's certificate validation
        return web.json_response({"time": now, "update": update, "again": poll_seconds})

    async def download_image(self, request: DeviceRequest) -> web.StreamResponse:
        """Supports resuming with `Range: bytes=N-`."""
        try:
            byte_range = request.http.http_range
        except ValueError:
            raise HearthError(ErrorCode.BAD_REQUEST, "Range: Expected bytes=N-.") from None
        self._check_rate_limit(request.device.id)
        image = await self._rollouts.download_image(request.device.id)
        start, stop, _ = byte_range.indices(len(image))
        if start >= stop:
            return web.Response(status=416, headers={"Content-Range": f"bytes */{len(image)}"})
        response = web.StreamResponse()
        response.content_length = stop - start
        if "Range" in request.http.headers:
            response.set_status(206)
            response.headers["Content-Range"] = f"bytes {start}-{stop - 1}/{len(image)}"
        with suppress(ConnectionError):
            await response.prepare(request.http)
            for offset in range(start, stop, CHUNK_BYTES):
                await response.write(image[offset : min(stop, offset + CHUNK_BYTES)])
        return response

    def _check_rate_limit(self, device_id: str) -> None:
        if self._buckets[device_id].get_wait_seconds():
            message = f"The limit is {REQUESTS_PER_SECOND} firmware requests per second per device."
            raise HearthError(ErrorCode.RATE_LIMITED, message)
        self._buckets[device_id].take_token()
