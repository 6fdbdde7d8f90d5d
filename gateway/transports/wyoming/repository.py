"""The Wyoming allowlist. The protocol has no authentication, so (address, port) identifies a device."""

from collections.abc import Sequence
from dataclasses import dataclass

from gateway.store.database import Store


@dataclass(frozen=True, slots=True)
class AllowedHost:
    device: str
    address: str
    port: int


async def list_hosts(store: Store, default_port: int) -> list[AllowedHost]:
    rows = await store.fetch_rows(
        "SELECT device, address, coalesce(port, ?) FROM wyoming_hosts"
        " JOIN devices ON id = device WHERE NOT revoked ORDER BY wyoming_hosts.rowid",
        default_port,
    )
    return [AllowedHost(*row) for row in rows]


async def add_host(store: Store, device: str, addresses: Sequence[str], port: int | None) -> None:
    """If `port` is None, the host uses the `wyoming.port` setting."""
    rows = [(device, address, port) for address in addresses]
    await store.run_transaction(lambda db: db.executemany("INSERT INTO wyoming_hosts VALUES (?, ?, ?)", rows))
