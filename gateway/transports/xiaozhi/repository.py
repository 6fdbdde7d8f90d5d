"""Maps a xiaozhi to a device. It checks in without a token, using its MAC and a self-generated UUID."""

import hashlib
import re
import uuid
from dataclasses import dataclass
from typing import Self

from gateway.core.errors import ErrorCode, HearthError
from gateway.fleet.device_registry import Device, DeviceRegistry
from gateway.store.database import Store


@dataclass(frozen=True, slots=True)
class DeviceIdentity:
    digest: bytes
    is_secret: bool  # false if the client id can be derived from the MAC

    @classmethod
    def from_headers(cls, mac: str, client_id: str, address: str) -> Self:
        if not re.fullmatch(r"[0-9a-f]{2}(:[0-9a-f]{2}){5}", mac := mac.lower()):
            raise HearthError(ErrorCode.BAD_REQUEST, "Device-Id: Expected a MAC such as 0a:1b:2c:3d:4e:5f.")
        try:
            client_uuid = uuid.UUID(client_id)
        except ValueError:
            raise HearthError(ErrorCode.BAD_REQUEST, "Client-Id: Expected a random UUID.") from None
        # The firmware's UUID is random. xiaozhi-sdk derives its UUID from the MAC, so it is guessable.
        is_secret = client_uuid.version == 4 and mac.replace(":", "") not in client_uuid.hex
        digest = hashlib.sha256(f"{mac} {client_uuid} {'' if is_secret else address}".encode()).digest()
        return cls(digest, is_secret)


class IdentityRepository:
    def __init__(self, store: Store, registry: DeviceRegistry) -> None:
        self._store, self._registry = store, registry

    async def link_device(self, identity: DeviceIdentity, device: Device) -> None:
        await self._store.fetch_rows("REPLACE INTO xiaozhi_devices VALUES (?, ?)", identity.digest, device.id)

    async def find_device(self, identity: DeviceIdentity) -> Device | None:
        return await self._fetch_device("SELECT device FROM xiaozhi_devices WHERE digest = ?", identity)

    async def claim_device(self, identity: DeviceIdentity) -> Device | None:
        """Return the device whose token the caller may get. A guessable identity can claim only once."""
        if identity.is_secret:
            return await self.find_device(identity)
        query = "DELETE FROM xiaozhi_devices WHERE digest = ? RETURNING device"
        return await self._fetch_device(query, identity)

    async def has_devices(self) -> bool:
        query = "SELECT 1 FROM xiaozhi_devices JOIN devices ON id = device WHERE NOT revoked"
        return bool(await self._store.fetch_rows(query))

    async def _fetch_device(self, query: str, identity: DeviceIdentity) -> Device | None:
        rows = await self._store.fetch_rows(query, identity.digest)
        device = self._registry.devices[rows[0][0]] if rows else None
        return None if device and device.revoked else device
