"""The registry of devices, and token authentication."""

import asyncio
import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field, replace
from typing import Any, Self

from gateway.core.data_labels import HOUSEHOLD
from gateway.core.declarations import Json
from gateway.core.errors import AdminError, ErrorCode, HearthError
from gateway.core.resources import LanguageCode
from gateway.core.settings import Settings
from gateway.fleet.arguments import Role
from gateway.fleet.person_registry import Person, PersonRegistry, normalize_name
from gateway.fleet.presence import PresenceTracker
from gateway.store import journal
from gateway.store.database import Connection, Store

MAX_DEVICES = 2000


@dataclass(frozen=True, slots=True)
class Device:
    id: str
    name: str
    token: str = field(default="", repr=False)  # stored unhashed, to derive the MQTT credentials
    person: str | None = None
    plain: bool = False
    language: LanguageCode | None = None
    local_only: bool = False
    revoked: bool = False
    room: str | None = None


@dataclass(frozen=True, slots=True)
class Enrollment:
    """The administrator's settings for a new device."""

    name: str
    person: str | None = None  # a name; an unknown one creates a member
    room: str | None = None
    language: LanguageCode | None = None
    local_only: bool = False
    plain: bool = False

    def normalize_names(self) -> Self:
        person = None if self.person is None else normalize_name(self.person)
        room = normalize_name(self.room) if self.room else None
        return replace(self, name=normalize_name(self.name), person=person, room=room)


@dataclass(frozen=True, slots=True)
class Caller:
    """The device and person of a turn. `person` is None for a shared device."""

    device: Device
    person: Person | None
    language: LanguageCode

    @property
    def role(self) -> Role:
        return self.person.role if self.person else "member"

    @property
    def owner_id(self) -> str:
        return self.person.id if self.person else HOUSEHOLD

    @property
    def conversation_id(self) -> str:
        """A person has one conversation across devices. Each shared device has its own."""
        return self.person.id if self.person else self.device.id

    @property
    def local_only(self) -> bool:
        return self.device.local_only or bool(self.person and self.person.local_only)


class DeviceRegistry:
    def __init__(
        self, store: Store, language: LanguageCode, people: PersonRegistry, presence: PresenceTracker
    ) -> None:
        # Each returns once a transport has applied the latest device changes, such as broker logins.
        self.propagation_waiters: list[Callable[[], Awaitable[None]]] = []
        self.devices: dict[str, Device] = {}
        self.people, self.presence = people, presence
        self._store, self._language = store, language
        self._ids_by_token_hash: dict[bytes, str] = {}
        self._key_hashes: dict[str, bytes] = {}
        self._update_lock = asyncio.Lock()
        self._listeners: set[Callable[[Device], None]] = set()

    @classmethod
    async def create_instance(
        cls, store: Store, settings: Settings, people: PersonRegistry, presence: PresenceTracker
    ) -> Self:
        return await cls(store, settings.language, people, presence).load()

    async def load(self) -> Self:
        for row in await self._store.fetch_rows("SELECT * FROM devices"):
            flags: dict[str, Any] = {key: bool(row[key]) for key in ("plain", "local_only", "revoked")}
            self._index_device(Device(**dict(row) | flags))
        rows = await self._store.fetch_rows("SELECT device, digest FROM device_keys")
        self._key_hashes = dict(map(tuple, rows))
        return self

    @property
    def active_devices(self) -> list[Device]:
        return [device for device in self.devices.values() if not device.revoked]

    @property
    def languages(self) -> list[LanguageCode]:
        overrides = {device.language for device in self.active_devices if device.language}
        return sorted({self._language, *overrides})

    def authenticate_token(self, token: str) -> Device:
        device = self.devices.get(self._ids_by_token_hash.get(hash_secret(token), ""))
        if not device:
            raise HearthError(ErrorCode.BAD_TOKEN, "This token is unknown. Get one with `hearth device add`.")
        if device.revoked:
            raise build_revoked_error()
        return device

    def authenticate_key(self, device_id: str, key: str) -> Device:
        if not hmac.compare_digest(self._key_hashes.get(device_id, b""), hash_secret(key)):
            raise HearthError(ErrorCode.BAD_TOKEN, "This key is unknown. Pair the device again.")
        if self.devices[device_id].revoked:
            raise build_revoked_error()
        return self.devices[device_id]

    def has_key(self, device: Device) -> bool:
        return device.id in self._key_hashes

    def get_invalidation_error(self, device: Device) -> HearthError:
        """Return the error to send after `watch_token` has closed a session."""
        if self.devices[device.id].revoked:
            return build_revoked_error()
        return HearthError(ErrorCode.ROTATED, "This device's token was replaced. Connect with the new one.")

    def get_caller(self, device: Device) -> Caller:
        """Build a `Caller` from the current state of the device and its person."""
        device = self.devices.get(device.id, device)
        return Caller(device, self.people.get(device.person or ""), device.language or self._language)

    @contextmanager
    def watch_devices(self, on_change: Callable[[Device], None]) -> Iterator[None]:
        """Call `on_change` with each device that is added, updated or revoked."""
        self._listeners.add(on_change)
        try:
            yield
        finally:
            self._listeners.discard(on_change)

    @contextmanager
    def watch_token(self, device: Device, on_invalid: Callable[[], object]) -> Iterator[None]:
        """Call `on_invalid` when `device.token` is revoked or rotated."""

        def check_token(current: Device) -> None:
            if current.id == device.id and (current.revoked or current.token != device.token):
                on_invalid()

        check_token(self.devices.get(device.id, device))
        with self.watch_devices(check_token):
            yield

    def get_cli_caller(self, person: str | None) -> Caller:
        """Return the caller of a CLI turn that runs as `person`, or as the household if None."""
        person_id = self.people.get_person(person).id if person else None
        return self.get_caller(Device("terminal", "terminal", person=person_id))

    def get_device(self, name: str) -> Device:
        """`name` is the id of any device, or the unique name of an active one."""
        if name in self.devices:
            return self.devices[name]
        key = normalize_name(name).casefold()
        matches = [device for device in self.active_devices if device.name.casefold() == key]
        if not matches:
            raise AdminError(f"No device is named {name}. See `hearth device list`.")
        if len(matches) > 1:
            raise AdminError(f"{len(matches)} devices are named {name}. Use an id from `hearth device list`.")
        return matches[0]

    def describe_device(self, device: Device) -> dict[str, Json]:
        """Return its public JSON form. A device that only sends HTTP requests is never `online`."""
        return {
            "id": device.id,
            "name": device.name,
            "person": self.people.get_name(device.person),
            "plain": device.plain,
            "language": device.language,
            "local_only": device.local_only,
            "revoked": device.revoked,
            "room": device.room,
        } | self.presence.describe_status(device.id)

    async def enroll_device(self, enrollment: Enrollment) -> Device:
        new = enrollment.normalize_names()
        person_id = None if new.person is None else (await self.people.get_or_add_person(new.person)).id
        draft = Device("", new.name, "", person_id, new.plain, new.language, new.local_only, room=new.room)
        return await self.add_device(draft)

    async def issue_key(self, device: Device) -> str:
        """Create the secret with which a device fetches a rotated token. Only its hash is stored."""
        key = generate_secret()
        key_hash = hash_secret(key)
        await self._store.fetch_rows("INSERT OR REPLACE INTO device_keys VALUES (?, ?)", device.id, key_hash)
        self._key_hashes[device.id] = key_hash
        return key

    async def update_device(self, name: str, /, **changes: Any) -> Device:
        """Updates are serialized, so that a concurrent rename cannot undo a revocation."""

        async def apply_changes() -> Device:
            async with self._update_lock:
                return await self.save_device(replace(self.get_device(name), **changes))

        # The write commits even if the caller is cancelled, so the cache and listeners must be updated.
        return await asyncio.shield(apply_changes())

    async def add_device(self, draft: Device) -> Device:
        """Save `draft` with a new id and token."""
        if len(self.active_devices) >= MAX_DEVICES:
            raise AdminError(f"The limit of {MAX_DEVICES} active devices is reached. Revoke one first.")
        return await self.save_device(replace(draft, id=f"d{secrets.token_hex(5)}", token=generate_secret()))

    async def save_device(self, device: Device) -> Device:
        previous = self.devices.get(device.id)

        def upsert_device(db: Connection) -> None:
            db.execute(
                "INSERT INTO devices VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT (id) DO UPDATE"
                " SET name = ?2, token = ?3, person = ?4, plain = ?5, language = ?6, local_only = ?7,"
                " revoked = ?8, room = ?9",
                astuple(device),
            )
            if previous and device.revoked and not previous.revoked:
                journal.append_entry(self._store, db, "devices", [device.id])
            if previous and device.token != previous.token:
                fingerprint = journal.compute_fingerprint(previous.token)
                journal.append_entry(self._store, db, "device_tokens", [fingerprint])

        await self._store.run_transaction(upsert_device)
        self._index_device(device)
        for listener in list(self._listeners):
            listener(device)
        return device

    def _index_device(self, device: Device) -> None:
        if previous := self.devices.get(device.id):
            self._ids_by_token_hash.pop(hash_secret(previous.token), None)
        self.devices[device.id] = device
        self._ids_by_token_hash[hash_secret(device.token)] = device.id


def generate_secret() -> str:
    """Hex is safe in URLs, MQTT topics and command lines, where a leading dash would start an option."""
    return secrets.token_hex(20)


def build_revoked_error() -> HearthError:
    return HearthError(ErrorCode.REVOKED, "This device was revoked. Pair it or add it again.")


def hash_secret(secret: str) -> bytes:
    """Secrets are looked up by hash, which prevents timing attacks."""
    return hashlib.sha256(secret.encode(errors="replace")).digest()
