"""The PIN that an unidentified speaker needs to open a door. Only its hash is stored."""

import asyncio
import hashlib
import hmac
import re
import secrets
from typing import Literal

from gateway.core.errors import AdminError
from gateway.store.database import Store

MIN_PIN_DIGITS, MAX_PIN_DIGITS = 4, 12
MAX_FAILURES = 3  # consecutive; each further failure doubles the lockout
LOCKOUT_SECONDS, MAX_LOCKOUT_SECONDS = 300, 86_400

PinCheck = Literal["correct", "wrong", "locked"]


class DoorPin:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = asyncio.Lock()  # every concurrent attempt must be counted

    async def is_set(self) -> bool:
        return bool(await self._store.fetch_rows("SELECT 1 FROM door_pin"))

    async def set_pin(self, pin: str) -> None:
        """Also ends a lockout."""
        if not re.fullmatch(f"[0-9]{{{MIN_PIN_DIGITS},{MAX_PIN_DIGITS}}}", pin := pin.strip()):
            raise AdminError(f"A PIN is {MIN_PIN_DIGITS} to {MAX_PIN_DIGITS} digits, without separators.")
        salt = secrets.token_bytes(16)
        digest = await asyncio.to_thread(_hash_pin, pin, salt)
        await self._store.fetch_rows("INSERT OR REPLACE INTO door_pin VALUES (1, ?, ?, 0, 0)", salt, digest)

    async def clear_pin(self) -> None:
        await self._store.fetch_rows("DELETE FROM door_pin")

    async def check_pin(self, pin: str) -> PinCheck:
        async with self._lock:
            if not (rows := await self._store.fetch_rows("SELECT * FROM door_pin")):
                return "wrong"
            row, now = rows[0], self._store.clock.get_trusted_time()
            if (excess := row["failure_count"] - MAX_FAILURES) >= 0:
                lockout_seconds = min(LOCKOUT_SECONDS << excess, MAX_LOCKOUT_SECONDS)
                if now - row["attempted_at"] < lockout_seconds:
                    return "locked"
            # Counted before the comparison, so that cancelling the turn does not give a free attempt.
            await self._store.fetch_rows(
                "UPDATE door_pin SET failure_count = failure_count + 1, attempted_at = ?", now
            )
            if not hmac.compare_digest(await asyncio.to_thread(_hash_pin, pin, row["salt"]), row["digest"]):
                return "wrong"
            await self._store.fetch_rows("UPDATE door_pin SET failure_count = 0")
            return "correct"


def _hash_pin(pin: str, salt: bytes) -> bytes:
    return hashlib.scrypt(pin.encode(), salt=salt, n=1 << 14, r=8, p=1)
