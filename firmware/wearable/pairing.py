"""Obtains a token and the hub's CA, by invitation or by code comparison. See docs/pairing.md."""

import asyncio
import hashlib
import os
import time

from slots import read, write

from wearable import discovery, status_led
from wearable.async_wait import compute_backoff_ms, get_elapsed_ms, wait_for_press, wait_until
from wearable.filesystem import HUB_PATH, SETUP_PATH
from wearable.http_connection import HttpError, connect
from wearable.player import ERROR_CHIME, SUCCESS_CHIME

PAIRING_TIMEOUT_MS = 300_000  # from the button press until the pairing window opens
CONFIRM_TIMEOUT_MS = 120_000
HUB_ID_DIGITS = 24


def compute_sha256(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).digest()


def compute_short_code(fingerprint: bytes, device_nonce: bytes, hub_nonce: bytes) -> str:
    digest = compute_sha256(b"hearth-pair-1 code", fingerprint, device_nonce, hub_nonce)
    number = int.from_bytes(digest[:8], "big")
    return f"{number % 1_000_000:06d}"


class PairingClient:
    def __init__(self, board, led, player, device_info: dict) -> None:
        self._board, self._led, self._player, self._device_info = board, led, player, device_info

    async def run(self) -> None:
        """Retry until the device is paired."""
        while not read(HUB_PATH):
            config = read(SETUP_PATH)
            pair = self._redeem_invitation if config.get("invitation") else self._pair_by_code
            try:
                await pair(config)
            except Exception as error:  # includes malformed responses from an unrelated host
                print("pairing failed:", repr(error))
                self._player.play_chime(ERROR_CHIME)
            if config.get("invitation"):
                config["invitation"] = None
                write(SETUP_PATH, config)
        self._player.play_chime(SUCCESS_CHIME)
        print("paired")

    async def _redeem_invitation(self, config: dict) -> None:
        code, failure_count = config["invitation"], 0
        self._led.set_pattern(status_led.SEARCHING)
        while True:
            endpoint, hub = await self._find_hub(
                config, lambda hub: compute_sha256(hub["ca"]).hex()[:HUB_ID_DIGITS] == code[:HUB_ID_DIGITS]
            )
            try:
                async with await connect(endpoint[0], hub["tls_port"], hub["ca"]) as connection:
                    fields = self._add_device_info(secret=code[HUB_ID_DIGITS:], nonce=config["nonce"])
                    response = await connection.request_json("/pair/redeem", fields=fields)
                if response["state"] == "accepted":
                    self._save_credentials(endpoint, hub, response)
                    return
            except HttpError:
                raise
            except Exception as error:  # a retry with the same nonce is idempotent
                print("pairing will retry:", repr(error))
            await asyncio.sleep_ms(compute_backoff_ms(failure_count))
            failure_count += 1

    async def _pair_by_code(self, config: dict) -> None:
        """Make one attempt per press. Automatic retries would let a rogue hub brute-force the code."""
        self._led.set_pattern(status_led.UNPAIRED)
        print("press the button to pair")
        await wait_for_press(self._board)
        self._led.set_pattern(status_led.SEARCHING)
        endpoint, hub = await self._find_hub(config, lambda hub: hub["pairing"])
        fingerprint, nonce = compute_sha256(hub["ca"]), os.urandom(32)
        commitment = compute_sha256(b"hearth-pair-1 commit", fingerprint, nonce).hex()
        async with await connect(endpoint[0], hub["tls_port"], hub["ca"]) as connection:
            fields = self._add_device_info(commitment=commitment)
            response = await connection.request_json("/pair/commit", fields=fields)
            ticket, hub_nonce = response["ticket"], bytes.fromhex(response["nonce"])
            code = compute_short_code(fingerprint, nonce, hub_nonce)
            fields = {"ticket": ticket, "nonce": nonce.hex()}
            response = await connection.request_json("/pair/reveal", fields=fields)
            self._led.set_pattern(status_led.encode_digits(code))
            print("pairing code", code)
            started_at = time.ticks_ms()
            while response["state"] != "accepted":
                if get_elapsed_ms(started_at) > PAIRING_TIMEOUT_MS:
                    raise OSError("timed out waiting for the code to be entered")
                await asyncio.sleep(1)
                response = await connection.request_json("/pair/poll", fields={"ticket": ticket})
        self._led.set_pattern(status_led.AWAITING_PRESS)
        print("press the button if the hub said that the code matches")
        if not await wait_for_press(self._board, CONFIRM_TIMEOUT_MS):
            raise OSError("timed out waiting for the button")
        self._save_credentials(endpoint, hub, response)

    async def _find_hub(self, config: dict, matches) -> tuple[list, dict]:
        started_at = time.ticks_ms()
        while await wait_until(self._board.is_online, PAIRING_TIMEOUT_MS):
            if get_elapsed_ms(started_at) >= PAIRING_TIMEOUT_MS:
                break
            for endpoint in await discovery.find_endpoints(config.get("hub")):
                try:
                    hub = await discovery.fetch_hub_info(endpoint)
                    if matches(hub):
                        self._board.set_clock(hub["time"])
                        return endpoint, hub
                except Exception as error:
                    print("no hub at", endpoint[0], repr(error))
            await asyncio.sleep(1)
        raise OSError("no hub was found")

    def _add_device_info(self, **fields) -> dict:
        fields.update(self._device_info)
        return fields

    def _save_credentials(self, endpoint: list, hub: dict, response: dict) -> None:
        credentials = {key: str(response[key]) for key in ("id", "token", "key")}
        credentials["place"], credentials["ca"] = endpoint, hub["ca"].hex()
        write(HUB_PATH, credentials)
