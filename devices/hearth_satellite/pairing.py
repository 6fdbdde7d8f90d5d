"""Device side of the pairing protocol (docs/pairing.md)."""

import asyncio
import hashlib
import re
import secrets
import time
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hearth_satellite import discovery, hub_client, system_info
from hearth_satellite.credentials import Credentials
from hearth_satellite.errors import RequestRejectedError, UserError
from hearth_satellite.hub_client import HUB_ID_DIGITS, HubClient, get_string_field, is_loopback, parse_address

PAIRING_TIMEOUT_SECONDS = 300  # applies separately to opening the window and to entering the code
POLL_INTERVAL_SECONDS = 0.5
SECRET_DIGITS = 12
MAX_CONSECUTIVE_FAILURES = 20  # of polling requests

Address = tuple[str, int]  # host and HTTP port


@dataclass(frozen=True)
class Invitation:
    hub_id: str
    secret: str
    address: Address | None


def parse_invitation(text: str) -> Invitation:
    """Parse an invitation link or code, ignoring case and separators."""
    link, _, code = unicodedata.normalize("NFKC", text).strip().rstrip("/").rpartition("/")
    digits = "".join(filter(str.isalnum, code)).lower()
    if not re.fullmatch(f"[0-9a-f]{{{HUB_ID_DIGITS + SECRET_DIGITS}}}", digits):
        expected = f"{HUB_ID_DIGITS + SECRET_DIGITS} characters from 0-9 and a-f"
        raise UserError(f"An invitation has {expected}. Copy the code or link from `hearth pair invite`.")
    return Invitation(digits[:HUB_ID_DIGITS], digits[HUB_ID_DIGITS:], parse_address(link) if link else None)


def pair_by_invitation(invitation: Invitation, address: Address | None) -> Credentials:
    def find_inviting_hub(candidate: Address | None) -> HubClient | None:
        return next((hub for hub, _ in _find_hubs(candidate) if hub.id == invitation.hub_id), None)

    if address or not invitation.address or is_loopback(invitation.address[0]):
        hub = find_inviting_hub(address or invitation.address)
    else:
        hub = None
        with suppress(UserError):  # a multi-homed hub may have put an unreachable address in the link
            hub = find_inviting_hub(invitation.address)
        hub = hub or find_inviting_hub(None)
    if not hub:
        raise UserError("The hub that issued this invitation was not found. Check the code, or pass --hub.")
    fields = {"secret": invitation.secret, "nonce": secrets.token_hex(32)} | system_info.get_device_info()
    return _poll_until_accepted(hub, "/pair/redeem", fields)


def pair_by_comparison(
    address: Address | None, show_status: Callable[[str], None], ask_confirmation: Callable[[], bool]
) -> Credentials:
    """Make one attempt only: retries would let an impostor hub brute-force a matching code."""
    hub, nonce = _wait_for_open_hub(address, show_status), secrets.token_bytes(32)
    commitment = hashlib.sha256(b"hearth-pair-1 commit" + hub.fingerprint + nonce).hexdigest()
    response = hub.post("/pair/commit", commitment=commitment, **system_info.get_device_info())
    ticket, hub_nonce = get_string_field(response, "ticket"), get_string_field(response, "nonce")
    if not re.fullmatch("[0-9a-f]{64}", hub_nonce):
        raise ConnectionError("the hub's nonce is not 32 bytes")
    hub.post("/pair/reveal", ticket=ticket, nonce=nonce.hex())
    transcript = hub.fingerprint + nonce + bytes.fromhex(hub_nonce)
    digest = hashlib.sha256(b"hearth-pair-1 code" + transcript).digest()
    code = f"{int.from_bytes(digest[:8], 'big') % 1_000_000:06}"
    show_status(f"Type this code on the hub: {code[:3]} {code[3:]}")
    credentials = _poll_until_accepted(hub, "/pair/poll", {"ticket": ticket})
    if not ask_confirmation():
        raise UserError("Pairing was not saved. If the hub lists this device, revoke it there.")
    return credentials


def fetch_hub(address: Address) -> tuple[HubClient, bool]:
    try:
        return hub_client.fetch_unverified_hub(*address)
    except OSError as error:
        raise UserError(f"No hub responds at {address[0]} port {address[1]}: {error}.") from None


def _find_hubs(address: Address | None) -> list[tuple[HubClient, bool]]:
    if address:
        return [fetch_hub(address)]
    hubs: dict[str, tuple[HubClient, bool]] = {}
    for endpoint in asyncio.run(discovery.discover_hubs()):
        with suppress(OSError):
            if endpoint.id not in hubs:
                hub, is_open = hub_client.fetch_unverified_hub(endpoint.host, endpoint.port)
                hubs[hub.id] = hub, is_open
    return list(hubs.values())


def _wait_for_open_hub(address: Address | None, show_status: Callable[[str], None]) -> HubClient:
    deadline, last_status = time.monotonic() + PAIRING_TIMEOUT_SECONDS, ""
    while time.monotonic() < deadline:
        hubs = _find_hubs(address)
        open_hubs = [hub for hub, is_open in hubs if is_open]
        if len(open_hubs) > 1:
            hosts = ", ".join(hub.host for hub in open_hubs)
            raise UserError(f"Several hubs are open for pairing: {hosts}. Select one with --hub.")
        if open_hubs:
            return open_hubs[0]
        status = "Searching for a hub. If your network blocks mDNS, pass --hub ADDRESS."
        if hubs:
            status = f"Found a hub at {hubs[0][0].host}. Run `hearth pair` there."
        if status != last_status:
            show_status(last_status := status)
        time.sleep(POLL_INTERVAL_SECONDS)
    raise UserError("No hub opened pairing. Run `hearth pair` on the hub, and try again.")


def _poll_until_accepted(hub: HubClient, path: str, fields: dict[str, str]) -> Credentials:
    deadline, failure_count = time.monotonic() + PAIRING_TIMEOUT_SECONDS, 0
    while time.monotonic() < deadline:
        response: dict[str, Any] = {}
        try:
            response, failure_count = hub.post(path, **fields), 0
        except OSError as error:
            failure_count += 1
            if isinstance(error, RequestRejectedError) or failure_count >= MAX_CONSECUTIVE_FAILURES:
                raise
        if response.get("state") == "accepted":
            return Credentials(hub, *(get_string_field(response, key) for key in ("id", "token", "key")))
        time.sleep(POLL_INTERVAL_SECONDS)
    raise UserError("Timed out waiting for the code to be entered on the hub. Try again.")
