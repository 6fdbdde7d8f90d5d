"""The pairing window: pending attempts, invitations and attempt limits."""

import asyncio
import hashlib
import hmac
import logging
import secrets
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from typing import Self

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.declarations import Json
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.paths import DataPaths
from gateway.fleet import pairing_codes
from gateway.fleet.certificates import get_ca_der
from gateway.fleet.device_registry import Device, DeviceRegistry, Enrollment
from gateway.fleet.pairing_codes import DEFAULT_WINDOW_SECONDS
from gateway.fleet.presence import PresenceTracker

MAX_ATTEMPTS = 20  # per window; each has a one in a million chance of matching a code
MAX_ATTEMPTS_PER_ADDRESS = 5  # so that one host cannot exhaust `MAX_ATTEMPTS`
MAX_WRONG_CODES = 5  # each typo could match an unauthorized peer's code
MAX_INVITATIONS = 50
GRANT_TTL_SECONDS = 120  # an accepted device can fetch its token this long, even after the window closes

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PairingRequest:
    """A device's source address and its unverified self-description."""

    address: str
    name: str = ""
    hardware: str = ""
    version: str = ""
    kind: str = "hearth"  # the protocol

    def to_json(self) -> Json:
        return {key: getattr(self, key) for key in ("address", "name", "hardware", "version", "kind")}


@dataclass(frozen=True, slots=True)
class PairingGrant:
    device: Device
    key: str | None = field(repr=False)  # None for third-party firmware, which cannot store it


EnrollCallback = Callable[[Device], Awaitable[None]]


@dataclass(eq=False)
class PairingAttempt:
    request: PairingRequest
    code: str | None = None  # None before the nonce is revealed, and after the code is used
    grant: PairingGrant | None = None
    grant_expires_at: float = 0
    commitment: bytes = b""
    hub_nonce: bytes = b""
    on_enroll: EnrollCallback | None = None  # only for third-party firmware


@dataclass(frozen=True, slots=True)
class _Invitation:
    enrollment: Enrollment
    expires_at: float
    person_id: str | None  # set if the person exists


class PairingWindow:
    """State is in memory and uses a monotonic clock: a restart closes the window, a clock jump does not."""

    def __init__(
        self,
        devices: DeviceRegistry,
        presence: PresenceTracker,
        fingerprint: bytes,
        clock: Clock = SYSTEM_CLOCK,
    ) -> None:
        self.fingerprint = fingerprint  # SHA-256 of the CA certificate
        self._devices, self._people, self._presence, self._clock = devices, devices.people, presence, clock
        self._closes_at = 0.0
        self._attempts: dict[str, PairingAttempt] = {}  # by ticket, a secret of the device
        self._invitations: dict[bytes, _Invitation] = {}
        self._attempt_counts: Counter[str] = Counter()
        self._wrong_code_count = 0

    @classmethod
    async def create_instance(
        cls, devices: DeviceRegistry, presence: PresenceTracker, paths: DataPaths, clock: Clock
    ) -> Self:
        ca = await asyncio.to_thread(get_ca_der, paths)
        return cls(devices, presence, hashlib.sha256(ca).digest(), clock)

    # Called by admin operations.

    @property
    def seconds_left(self) -> float:
        return max(0, self._closes_at - self._clock.get_monotonic())

    @property
    def attempts_left(self) -> int:
        return max(0, MAX_ATTEMPTS - self._attempt_counts.total()) if self.seconds_left else 0

    @property
    def pending_requests(self) -> list[PairingRequest]:
        """Codes are omitted: the user must read the code from the device."""
        self._prune_expired()
        return [attempt.request for attempt in self._attempts.values() if attempt.code]

    def open(self, seconds: float = DEFAULT_WINDOW_SECONDS) -> None:
        """Open or extend the window. Pending requests are kept, and still count as attempts."""
        self._attempt_counts = Counter(request.address for request in self.pending_requests)
        self._attempts = {
            ticket: attempt
            for ticket, attempt in self._attempts.items()
            if attempt.code or attempt.grant_expires_at
        }
        self._closes_at = max(self._closes_at, self._clock.get_monotonic() + seconds)
        self._wrong_code_count = 0
        log.info("pairing is open for %d s", self.seconds_left)

    def close(self) -> None:
        self._closes_at = 0
        self._prune_expired()

    def create_invitation(self, enrollment: Enrollment, seconds: float = DEFAULT_WINDOW_SECONDS) -> str:
        """Return a code that enrolls one device without confirmation.

        If `enrollment.person` exists, the code is bound to their id and expires when they are removed.
        """
        if person := enrollment.person and self._people.find_person(enrollment.person):
            enrollment = replace(enrollment, person=person.id)
        self._prune_expired()
        if len(self._invitations) >= MAX_INVITATIONS:
            raise AdminError(f"{MAX_INVITATIONS} invitations are open. Cancel them with `hearth pair close`.")
        self.open(seconds)
        secret = secrets.token_bytes(pairing_codes.SECRET_BYTES)
        expires_at = self._clock.get_monotonic() + seconds
        self._invitations[secret] = _Invitation(enrollment, expires_at, person.id if person else None)
        return pairing_codes.format_invitation_code(self.fingerprint, secret)

    async def confirm_code(self, entered_code: str, enrollment: Enrollment) -> PairingGrant:
        self._prune_expired()
        code = pairing_codes.normalize_code(entered_code)
        if not (len(code) == pairing_codes.CODE_DIGITS and code.isdecimal()):
            raise AdminError(f"A code has {pairing_codes.CODE_DIGITS} digits. Read it from the device.")
        if not self.seconds_left:
            raise AdminError("Pairing is closed, so that code has expired. Start again with `hearth pair`.")
        matches = [other for other in self._attempts.values() if other.code == code]
        if len(matches) > 1:
            self.close()
            raise AdminError("Two devices have that code, so pairing has closed. Start again.")
        if not matches:
            self._wrong_code_count += 1
            if self._wrong_code_count >= MAX_WRONG_CODES:
                self.close()
                raise AdminError(f"{MAX_WRONG_CODES} wrong codes: pairing has closed. Start again.")
            raise AdminError(
                "No waiting device has that code. If it was entered correctly, the device is connected to "
                "another host: do not confirm on the device."
            )
        attempt = matches[0]
        attempt.code = None  # before the first await, so that the code is single-use
        try:
            return await self._enroll_device(attempt, enrollment)
        except BaseException:
            attempt.code = code
            raise

    # Called by transports.

    def accept_commitment(self, request: PairingRequest, commitment: bytes) -> tuple[str, bytes]:
        """Return a ticket and the hub's nonce. Counts as an attempt, since the device may never reveal."""
        self._count_attempt(request.address)
        ticket, nonce = secrets.token_hex(16), secrets.token_bytes(pairing_codes.NONCE_BYTES)
        self._attempts[ticket] = PairingAttempt(request, commitment=commitment, hub_nonce=nonce)
        return ticket, nonce

    def verify_nonce(self, ticket: str, nonce: bytes) -> None:
        attempt = self.get_attempt(ticket)
        commitment = pairing_codes.compute_commitment(self.fingerprint, nonce)
        if not hmac.compare_digest(attempt.commitment, commitment):
            del self._attempts[ticket]
            raise HearthError(ErrorCode.BAD_CODE, "The commitment does not match the nonce and CA.")
        if not attempt.grant_expires_at:
            attempt.code = pairing_codes.compute_short_code(self.fingerprint, nonce, attempt.hub_nonce)

    def assign_code(
        self, identity: str, request: PairingRequest, on_enroll: EnrollCallback
    ) -> PairingAttempt:
        """Assign a code to a device with third-party firmware. A repeated call counts no attempt.

        `identity` is the device's credential. On confirmation, `on_enroll` is awaited to store it with the
        new device, which may use the plaintext port.
        """
        self._prune_expired()
        ticket = f"{request.kind} {identity}"
        existing = self._attempts.get(ticket)
        if existing and not (existing.grant and self._devices.devices[existing.grant.device.id].revoked):
            return existing
        self._count_attempt(request.address)
        codes_in_use = {other.code for other in self._attempts.values()}
        while (code := pairing_codes.generate_short_code()) in codes_in_use:
            pass
        self._attempts[ticket] = attempt = PairingAttempt(request, code, on_enroll=on_enroll)
        return attempt

    def get_attempt(self, ticket: str) -> PairingAttempt:
        self._prune_expired()
        if ticket not in self._attempts:
            raise HearthError(ErrorCode.PAIRING_CLOSED, "The ticket has expired. Run `hearth pair` again.")
        return self._attempts[ticket]

    async def redeem_invitation(self, request: PairingRequest, secret: bytes, nonce: bytes) -> PairingAttempt:
        """Idempotent for the same `nonce`, so that a device can retry after a lost response."""
        self._prune_expired()
        ticket = (secret + nonce).hex()
        if ticket in self._attempts:
            return self._attempts[ticket]
        self._count_attempt(request.address)
        if not (invitation := self._invitations.pop(secret, None)):
            raise HearthError(ErrorCode.BAD_CODE, "The invitation is wrong, used or expired.")
        self._attempt_counts[request.address] -= 1  # a valid invitation does not count
        self._attempts[ticket] = attempt = PairingAttempt(request)
        try:
            await self._enroll_device(attempt, invitation.enrollment)
        except BaseException:
            self._attempts.pop(ticket, None)
            self._invitations[secret] = invitation
            raise
        return attempt

    async def _enroll_device(self, attempt: PairingAttempt, enrollment: Enrollment) -> PairingGrant:
        attempt.grant_expires_at = self._clock.get_monotonic() + GRANT_TTL_SECONDS
        device = None
        try:
            device = await self._devices.enroll_device(replace(enrollment, plain=bool(attempt.on_enroll)))
            if attempt.on_enroll:
                await attempt.on_enroll(device)
            key = None if attempt.on_enroll else await self._devices.issue_key(device)
        except BaseException:
            attempt.grant_expires_at = 0
            if device:
                await self._devices.update_device(device.id, revoked=True)
            raise
        attempt.grant = PairingGrant(device, key)
        self._presence.update_status(device.id, None, attempt.request.version, attempt.request.hardware)
        log.info("device %s paired", device.id)
        return attempt.grant

    def _count_attempt(self, address: str) -> None:
        self._prune_expired()
        if not self.seconds_left:
            raise HearthError(ErrorCode.PAIRING_CLOSED, "Pairing is closed. Open it with `hearth pair`.")
        if not self.attempts_left or self._attempt_counts[address] >= MAX_ATTEMPTS_PER_ADDRESS:
            raise HearthError(ErrorCode.TOO_MANY_ATTEMPTS, "Too many attempts. Run `hearth pair` again.")
        self._attempt_counts[address] += 1

    def _prune_expired(self) -> None:
        now = self._clock.get_monotonic()
        self._attempts = {
            ticket: entry
            for ticket, entry in self._attempts.items()
            if now < (entry.grant_expires_at or self._closes_at)
        }
        self._invitations = {
            secret: entry
            for secret, entry in self._invitations.items()
            if now < min(entry.expires_at, self._closes_at)
            and (entry.person_id is None or entry.person_id in self._people)
        }
