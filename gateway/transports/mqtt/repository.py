"""Records the messages that started a turn. Persistent, since devices resend after a hub restart."""

import hashlib

from cachetools import FIFOCache

from gateway.core.clock import SYSTEM_CLOCK, Clock
from gateway.core.errors import HearthError
from gateway.pipeline.client_messages import StartMessage, TextMessage
from gateway.store.database import Connection, Store

TURN_ID_TTL_SECONDS = 3600  # how long a repeated turn id counts as a duplicate
NO_TURN_ID_TTL_SECONDS = 2  # without an id, only timing distinguishes redelivery from repetition
MAX_UNSAVED_DIGESTS = 10_000


class MessageDeduplicator:
    def __init__(self, store: Store, clock: Clock = SYSTEM_CLOCK) -> None:
        self._store, self._clock = store, clock
        self._unsaved = FIFOCache[bytes, float](MAX_UNSAVED_DIGESTS)  # expiry times, while the disk is full

    async def record_if_new(self, device_id: str, message: StartMessage | TextMessage) -> bool:
        digest = compute_digest(device_id, message)
        ttl_seconds = NO_TURN_ID_TTL_SECONDS if message.turn is None else TURN_ID_TTL_SECONDS
        if self._unsaved.get(digest, 0) > self._clock.get_monotonic():
            return False

        def write(db: Connection) -> bool:
            # A row that expires later than any TTL allows was written while the clock was ahead.
            now, store_clock = self._clock.get_time(), self._store.clock
            bounds = store_clock.get_trusted_time(), store_clock.get_timestamp() + 2 * TURN_ID_TTL_SECONDS
            db.execute("DELETE FROM seen_messages WHERE until NOT BETWEEN ? AND ?", bounds)
            upsert = (
                "INSERT INTO seen_messages VALUES (?1, ?2)"
                " ON CONFLICT DO UPDATE SET until = ?2 WHERE until < ?3"
            )
            return bool(db.execute(upsert, (digest, now + ttl_seconds, now)).rowcount)

        try:
            return await self._store.run_transaction(write)
        except HearthError:  # reads must work on a full disk
            query = "SELECT 1 FROM seen_messages WHERE digest = ? AND until >= ?"
            if await self._store.fetch_rows(query, digest, self._clock.get_time()):
                return False
        self._unsaved[digest] = self._clock.get_monotonic() + ttl_seconds
        return True


def compute_digest(device_id: str, message: StartMessage | TextMessage) -> bytes:
    """Digests are stored, so the hashed text must not depend on class names."""
    kind = "Start" if isinstance(message, StartMessage) else "Text"
    fields = ", ".join(f"{name}={value!r}" for name, value in message)
    return hashlib.blake2b(f"{device_id} {kind}({fields})".encode(), digest_size=16).digest()
