"""Update client: checks in with the hub, which confirms a trial boot, and installs offered releases."""

import asyncio

from wearable import filesystem, release
from wearable.async_wait import compute_backoff_ms, wait_until
from wearable.filesystem import DOWNLOAD_DIRECTORY
from wearable.http_connection import with_timeout
from wearable.release import CHUNK_BYTES, BadReleaseError

FLUSH_INTERVAL_BYTES = 4 * CHUNK_BYTES  # bounds the downloaded data that a power cut loses
ENOSPC = 28  # missing from MicroPython's errno


class UpdateClient:
    def __init__(self, board, settings: dict, slots, hub, is_idle) -> None:
        self._board, self._settings, self._slots = board, settings, slots
        self._hub, self._is_idle = hub, is_idle

    async def run(self) -> None:
        """Poll until a new version is staged and the device is idle."""
        failure_count, interval = 0, self._settings["check_seconds"]
        while self._slots.on_trial or not self._slots.record["trial"]:
            try:
                async with await self._hub.connect() as connection:
                    next_poll = await self._poll_for_update(connection)
                failure_count, seconds = 0, interval if next_poll is None else min(next_poll, interval)
            except Exception as error:  # an update error must not close the voice connection
                print("update check failed:", repr(error))
                failure_count, seconds = failure_count + 1, compute_backoff_ms(failure_count) / 1000
            await asyncio.sleep(seconds)
            await wait_until(self._is_idle)  # a TLS handshake blocks the CPU briefly

    async def _poll_for_update(self, connection) -> int | None:
        """Check in and install any offer. Return the seconds until the next poll, or None for the default."""
        slots = self._slots
        response, was_on_trial = await self._check_in(connection), slots.on_trial
        slots.confirm()
        if was_on_trial:
            response = await self._check_in(connection)
        print("checked in as", slots.running["version"])
        offer, failed = response["update"], slots.record["failed"]
        if not offer or (failed and failed["rollout"] == offer["rollout"]):
            filesystem.remove_tree(DOWNLOAD_DIRECTORY)
            return response["again"]
        try:
            await self._install_release(connection, offer)
        except (BadReleaseError, OSError) as error:
            if isinstance(error, OSError) and error.args[:1] != (ENOSPC,):
                raise
            reason = "the flash is full" if isinstance(error, OSError) else error.args[0]
            filesystem.remove_tree(DOWNLOAD_DIRECTORY)
            slots.refuse(offer["rollout"], reason)
            print("rejected the update:", reason)
        return 0

    async def _check_in(self, connection) -> dict:
        slots = self._slots
        report = {
            "hardware": self._settings["hardware"],
            "version": slots.running["version"],
            "sequence": slots.running["sequence"],
            "trial": slots.on_trial,
            "failed": slots.record["failed"],
        }
        response = await connection.request_json("/v1/firmware", self._hub.auth_header, report)
        self._board.set_clock(response["time"])
        return response

    async def _install_release(self, connection, offer: dict) -> None:
        slots = self._slots
        running_sequence, min_sequence = slots.running["sequence"], slots.record["floor"]
        manifest = release.verify_manifest(offer, self._settings, running_sequence, min_sequence)
        path = f"{DOWNLOAD_DIRECTORY}/{manifest['sha256']}"
        await self._download_image(connection, path, manifest["size"])
        await release.verify_image(path, manifest)
        await wait_until(self._is_idle)
        print("unpacking")
        directory = slots.spare()
        filesystem.remove_tree(directory)
        try:
            await release.unpack_image(path, directory)
        except Exception:
            filesystem.remove_tree(directory)
            raise
        print("unpacked")
        filesystem.remove_tree(DOWNLOAD_DIRECTORY)
        version, sequence, rollout = manifest["version"], manifest["sequence"], offer["rollout"]
        slots.stage({"folder": directory, "version": version, "sequence": sequence, "rollout": rollout})
        print("installed", version)

    async def _download_image(self, connection, path: str, size: int) -> None:
        offset = filesystem.get_size(path) or 0
        if offset >= size:
            return
        if not offset:
            filesystem.remove_tree(DOWNLOAD_DIRECTORY)  # may hold a partial download of another release
        print("downloading from byte", offset)
        headers = f"{self._hub.auth_header}Range: bytes={offset}-\r\n"
        if await connection.send_request("/v1/firmware/image", headers) != (206, size - offset):
            raise BadReleaseError("the image size does not match the manifest")
        with filesystem.create_file(path, "ab") as file:
            while offset < size:
                await wait_until(self._is_idle)  # a flash write stalls audio
                chunk = await with_timeout(connection.read_exactly(min(CHUNK_BYTES, size - offset)))
                offset += file.write(chunk)
                if offset % FLUSH_INTERVAL_BYTES < CHUNK_BYTES:
                    file.flush()
