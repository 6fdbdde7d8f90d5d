"""Operations on the bearer token that protects `/metrics`."""

from gateway.core.declarations import CommandGroup, Json, declare_operation
from gateway.core.settings import ServerSettings
from gateway.fleet.device_registry import generate_secret, hash_secret
from gateway.store import journal
from gateway.store.database import Connection, Store

METRICS_GROUP = CommandGroup("metrics", "let Prometheus read the hub's figures")


@declare_operation("metrics token", "make the token for /metrics, in place of any other", console=True)
async def create_metrics_token(store: Store, server: ServerSettings, /) -> Json:
    """Returns the token this once: the store keeps only its hash."""
    await _replace_token(store, token := generate_secret())
    return await get_metrics_status(store, server) | {"token": token}


@declare_operation("metrics status", "show whether there is a token", console=True)
async def get_metrics_status(store: Store, server: ServerSettings, /) -> Json:
    is_enabled = bool(await store.fetch_rows("SELECT 1 FROM metrics_token"))
    return {"enabled": is_enabled, "url": f"{server.get_base_url(plain=False)}/metrics"}


@declare_operation("metrics off", "delete the token", console=True)
async def delete_metrics_token(store: Store, server: ServerSettings, /) -> Json:
    await _replace_token(store, None)
    return await get_metrics_status(store, server)


async def is_metrics_token(store: Store, token: str) -> bool:
    return bool(await store.fetch_rows("SELECT 1 FROM metrics_token WHERE digest = ?", hash_secret(token)))


async def _replace_token(store: Store, token: str | None) -> None:
    def write(db: Connection) -> None:
        deleted = db.execute("DELETE FROM metrics_token RETURNING digest").fetchall()
        journal.append_entry(store, db, "metrics_token", [row["digest"].hex() for row in deleted])
        if token:
            db.execute("INSERT INTO metrics_token VALUES (?)", [hash_secret(token)])

    await store.run_transaction(write)
