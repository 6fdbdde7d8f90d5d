"""Storage of enrolled ESPHome devices and their encryption keys."""

import base64
import secrets
from dataclasses import dataclass, field

from gateway.core.errors import AdminError
from gateway.store.database import Store

KEY_BYTES = 32
MAX_NAME_CHARS = 64


@dataclass(frozen=True, slots=True)
class EsphomeDevice:
    id: str
    host: str
    port: int
    node: str  # mDNS instance name
    mac: str  # 12 lowercase hex digits
    key: str | None = field(repr=False)


async def list_devices(store: Store) -> list[EsphomeDevice]:
    rows = await store.fetch_rows(
        "SELECT device, host, port, node, mac, key FROM esphome_devices"
        " JOIN devices ON id = device WHERE NOT revoked ORDER BY name"
    )
    return [EsphomeDevice(*row) for row in rows]


async def save_device(store: Store, device: EsphomeDevice) -> None:
    values = device.id, device.host, device.port, device.node, device.mac, device.key
    await store.fetch_rows("INSERT OR REPLACE INTO esphome_devices VALUES (?, ?, ?, ?, ?, ?)", *values)


def sanitize_name(text: str) -> str:
    """Truncate a device-supplied string and remove its control characters."""
    return "".join(filter(str.isprintable, text[:MAX_NAME_CHARS])).strip()


def normalize_mac(mac: str) -> str:
    return "".join(filter(str.isalnum, mac.lower()))[:12]


def generate_key() -> str:
    return base64.b64encode(secrets.token_bytes(KEY_BYTES)).decode()


def parse_key(text: str) -> str:
    """Validate a base64 key. Quotes pasted from the device's YAML are stripped."""
    key = text.strip().strip("\"'“”")
    try:
        raw = base64.b64decode(key, validate=True)
    except ValueError:
        raw = b""
    if len(raw) != KEY_BYTES or not any(raw):
        raise AdminError("Invalid --key: expected the 44 characters of `api: encryption: key:`.")
    return key
