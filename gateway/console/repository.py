"""Storage of the console's password, sessions and one-time links. Only hashes of secrets are stored."""

import asyncio
import hashlib
import hmac
import secrets
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import AdminError, HearthError
from gateway.fleet.device_registry import hash_secret
from gateway.store import journal
from gateway.store.database import Connection, Row, Store

LinkPurpose = Literal["setup", "join"]

MIN_PASSWORD_CHARS, MAX_PASSWORD_CHARS = 10, 256
LINK_TTL_SECONDS = {"setup": 86_400, "join": 3600}  # the first start may download models overnight
MAX_LINKS = 50  # per purpose; the oldest is evicted
MAX_SESSIONS = 50  # the least recently used is evicted
SESSION_IDLE_TIMEOUT_SECONDS = 90 * 86_400
SESSION_TOUCH_INTERVAL_SECONDS = 3600  # limits writes of `seen`, to reduce SD card wear


@dataclass(frozen=True, slots=True)
class LoginSession:
    id: str
    person_id: str


class LoginRepository:
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self._store, self._clock = store, clock

    async def get_owner_id(self) -> str | None:
        """Return the id of the person who owns the login, or None before setup."""
        rows = await self._store.fetch_rows("SELECT person FROM console_owner")
        return rows[0]["person"] if rows else None

    async def create_link(
        self, purpose: LinkPurpose, name: str | None = None, person_id: str | None = None
    ) -> str:
        code, expires_at = secrets.token_urlsafe(16), self._clock.get_time() + LINK_TTL_SECONDS[purpose]

        def insert_link(db: Connection) -> None:
            values = (_hash_to_hex(code), purpose, expires_at, name, person_id)
            db.execute("INSERT INTO console_links VALUES (?, ?, ?, ?, ?)", values)
            # Links created while the clock was ahead are evicted first.
            db.execute(
                "DELETE FROM console_links WHERE kind = ?1 AND id NOT IN"
                " (SELECT id FROM console_links WHERE kind = ?1 ORDER BY until > ?3, until DESC LIMIT ?2)",
                (purpose, MAX_LINKS, expires_at),
            )

        await self._store.run_transaction(insert_link)
        return code

    async def get_link(self, purpose: LinkPurpose, code: str, *, consume: bool = False) -> Row:
        """Raises AdminError if the link is consumed or expired, or its person was removed."""
        source = (
            "FROM console_links WHERE id = ? AND kind = ? AND until - ? BETWEEN 0 AND ?"
            " AND (person IS NULL OR person IN (SELECT id FROM people))"
        )
        query = f"DELETE {source} RETURNING *" if consume else f"SELECT * {source}"
        # The upper bound enforces the TTL of a link that was created while the clock was ahead.
        now, max_seconds_left = self._clock.get_time(), 2 * LINK_TTL_SECONDS[purpose]
        rows = await self._store.fetch_rows(query, _hash_to_hex(code), purpose, now, max_seconds_left)
        if not rows:
            hint = "`hearth console` prints another." if purpose == "setup" else "Ask the owner for another."
            raise AdminError(f"This link has been used, or has expired. {hint}")
        return rows[0]

    async def set_password(self, person_id: str, password: str) -> None:
        """Store the password's hash, and invalidate all setup links."""
        validate_password(password)
        salt = secrets.token_bytes(16)
        hashed = await asyncio.to_thread(_hash_password, password, salt)

        def save_password(db: Connection) -> None:
            db.execute("INSERT OR REPLACE INTO console_owner VALUES (1, ?, ?, ?)", (person_id, salt, hashed))
            db.execute("DELETE FROM console_links WHERE kind = 'setup'")

        await self._store.run_transaction(save_password)

    async def verify_password(self, password: str) -> bool:
        for row in await self._store.fetch_rows("SELECT salt, password FROM console_owner"):
            hashed = await asyncio.to_thread(_hash_password, password, row["salt"])
            return hmac.compare_digest(hashed, row["password"])
        return False

    async def create_session(self, browser: str) -> str:
        """Create a session and return its cookie value."""
        cookie, now = secrets.token_urlsafe(32), self._store.clock.get_timestamp()

        def insert_session(db: Connection) -> None:
            db.execute(
                "DELETE FROM console_sessions WHERE id NOT IN"
                " (SELECT id FROM console_sessions ORDER BY seen DESC LIMIT ?)",
                (MAX_SESSIONS - 1,),
            )
            values = (_hash_to_hex(cookie), browser, now, now)
            db.execute("INSERT INTO console_sessions VALUES (?, ?, ?, ?, NULL)", values)

        await self._store.run_transaction(insert_session)
        return cookie

    async def get_session(self, cookie: str) -> LoginSession | None:
        now = self._store.clock.get_timestamp()
        for row in await self._store.fetch_rows(
            "SELECT console_sessions.id, person, seen FROM console_sessions, console_owner"
            " WHERE console_sessions.id = ? AND seen > ?",
            _hash_to_hex(cookie), self._get_idle_cutoff(),
        ):  # fmt: skip
            if abs(now - row["seen"]) > SESSION_TOUCH_INTERVAL_SECONDS:
                # Authentication must succeed on a full disk, since the console reports that condition.
                with suppress(HearthError):
                    query = "UPDATE console_sessions SET seen = ? WHERE id = ?"
                    await self._store.fetch_rows(query, now, row["id"])
            return LoginSession(row["id"], row["person"])
        return None

    async def list_sessions(self, *, include_idle: bool = False) -> list[Row]:
        query = "SELECT * FROM console_sessions WHERE seen > ? ORDER BY seen DESC"
        return await self._store.fetch_rows(query, 0 if include_idle else self._get_idle_cutoff())

    async def attach_device(self, session: LoginSession, device_id: str) -> None:
        query = "UPDATE console_sessions SET device = ? WHERE id = ?"
        await self._store.fetch_rows(query, device_id, session.id)

    async def delete_session(self, session_id: str) -> None:
        def delete_row(db: Connection) -> None:
            db.execute("DELETE FROM console_sessions WHERE id = ?", (session_id,))
            journal.append_entry(self._store, db, "console_sessions", [session_id])

        await self._store.run_transaction(delete_row)

    def _get_idle_cutoff(self) -> float:
        """Uses trusted time, so that a clock jump expires no session."""
        return self._store.clock.get_trusted_time() - SESSION_IDLE_TIMEOUT_SECONDS


def validate_password(password: str) -> None:
    if not MIN_PASSWORD_CHARS <= len(password) <= MAX_PASSWORD_CHARS:
        raise AdminError(f"A password must have {MIN_PASSWORD_CHARS} to {MAX_PASSWORD_CHARS} characters.")


def _hash_password(password: str, salt: bytes) -> bytes:
    """Hash with scrypt, using the OWASP-recommended parameter set that needs 16 MiB."""
    encoded = unicodedata.normalize("NFKC", password).encode()  # keyboards encode "é" in different ways
    return hashlib.scrypt(encoded, salt=salt, n=1 << 14, r=8, p=5)


def _hash_to_hex(secret: str) -> str:
    return hash_secret(secret).hex()
