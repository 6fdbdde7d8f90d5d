"""The deletion journal's file: position, torn lines and its size limit."""

from functools import partial

import pytest

from gateway.store import journal
from gateway.store.database import Store

pytestmark = pytest.mark.unit


@pytest.fixture
def store(tmp_path):
    yield (store := Store(tmp_path / "store.db", tmp_path / "key"))
    store.close()


async def append_entry(store, kind, key):
    await store.run_transaction(lambda db: journal.append_entry(store, db, kind, [key]))


async def read_pending_keys(store):
    return [
        key
        for entry in await store.run_transaction(partial(journal.read_pending, store))
        for key in entry.keys
    ]


async def test_only_entries_after_stored_position_are_pending(store, tmp_path):
    await append_entry(store, "memories", "first")
    ((position,),) = await store.fetch_rows("SELECT entry FROM journal_position")
    with (tmp_path / journal.FILE_NAME).open("ab") as file:
        file.write(b'\n["torn","memo\xff')
    await append_entry(store, "memories", "second")
    assert await read_pending_keys(store) == []
    await store.run_transaction(lambda db: journal.set_position(db, position))
    assert await read_pending_keys(store) == ["second"]


async def test_compaction_keeps_revocations_and_newest_entries(store, tmp_path, monkeypatch):
    monkeypatch.setattr(journal, "MAX_BYTES", 1000)
    await append_entry(store, "devices", "revoked")
    for index in range(60):
        await append_entry(store, "memories", str(index))
    await store.fetch_rows("DELETE FROM journal_position")
    keys = await read_pending_keys(store)
    assert (keys[0], keys[-1]) == ("revoked", "59") and "0" not in keys
    assert (tmp_path / journal.FILE_NAME).stat().st_size <= 1000
