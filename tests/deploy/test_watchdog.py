"""Watchdog notifications, received on a fake NOTIFY_SOCKET."""

import asyncio
import socket
import threading

import pytest

from gateway.deploy.component import send_heartbeats
from gateway.store.database import Store

pytestmark = pytest.mark.integration


async def test_heartbeat_stops_when_store_hangs(tmp_path, monkeypatch):
    loop, store, released = (
        asyncio.get_running_loop(),
        Store(tmp_path / "db", tmp_path / "key"),
        threading.Event(),
    )
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as systemd:
        systemd.bind("")
        monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
        await store.fetch_rows("SELECT 1")  # on a slow host, the first query can exceed the short interval
        heartbeat = asyncio.create_task(send_heartbeats(store, 0.2))
        async with asyncio.timeout(60):
            assert [await loop.sock_recv(systemd, 99) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            assert not heartbeat.done()
            blocked_query = store.run_transaction(lambda db: released.wait(60))
            await heartbeat
        assert not blocked_query.done()
    released.set()
    store.close()
