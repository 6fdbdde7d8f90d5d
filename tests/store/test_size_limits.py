import re
import time

import pytest

from gateway.core.errors import HearthError
from gateway.core.settings.maintenance import RetentionSettings
from gateway.privacy.egress_log import EgressLog
from gateway.store.history_pruning import HISTORY_TABLES, HistoryPruner
from gateway.store.schema import MIGRATIONS
from tests.support.data_directories import dump_tables, open_store

pytestmark = pytest.mark.integration

# In addition to the limit on the whole store. docs/backup.md gives the numbers.
TABLES_BY_SIZE_BOUND = {
    "pruned": set(HISTORY_TABLES),
    "expired": {"approvals", "seen_messages"},
    "row limit": {
        "announcements", "calendar", "calendar_alarms", "calendar_index",
        "console_links", "console_sessions", "contacts", "documents", "exclusions",
        "firmware_releases", "list_items", "list_shares", "phoned", "pictures", "schedule",
    },
    "a few rows per person, device or configured item": {
        "console_owner", "device_keys", "devices", "encoders", "esphome_devices", "firmware_devices",
        "firmware_keys", "firmware_rollouts", "journal_position", "door_pin", "private_next",
        "metrics_token", "people", "retention", "secrets", "shelves",
        "sightings", "summaries", "wyoming_hosts", "xiaozhi_devices",
    },
    "only the store limit": {"memories", "memory_signs", "memory_words"},
}  # fmt: skip


def test_every_table_has_a_size_bound():
    tables = set(re.findall(r"CREATE (?:VIRTUAL )?TABLE (\w+)", "\n".join(MIGRATIONS)))
    assert tables == set().union(*TABLES_BY_SIZE_BOUND.values())


def insert_history(db, first, count, start_time):
    for number in range(first, first + count):
        text, created_at = "word " * 100, start_time + number
        db.execute(
            "INSERT INTO turns VALUES (?, '', '', '', ?, '', 0, ?, ?, 0, '', '', '[]', 0, 0, '{}')",
            (f"t{number}", created_at, text, str(number)),
        )
        db.execute("INSERT INTO audit VALUES (NULL, ?, '', '', '', '', ?, '', '', 0)", (created_at, text))
        db.execute("INSERT INTO ledger VALUES (NULL, ?, '', '', '', '', '', 1, ?)", (created_at, text))


async def test_pruning_bounds_history_and_preserves_other_tables(paths):
    before, sizes = dump_tables(paths), []
    with open_store(paths) as store:
        pruner = HistoryPruner(store, RetentionSettings(history_mib=2))
        assert await pruner.prune_history() == 0
        for first in range(0, 6000, 300):
            await store.run_transaction(
                lambda db, first=first: insert_history(db, first, 300, time.time() - 10 * 86_400)
            )
            await pruner.prune_history()
            sizes.append((await store.fetch_rows("PRAGMA page_count"))[0][0] * 4096)
    after = dump_tables(paths)
    assert sizes[-1] < 4 << 20 and sizes[-1] < sizes[9] * 1.1
    remaining = [int(row[0][1:]) for row in after["turns"] if not row[1]]
    assert len(remaining) > 500 and remaining == list(range(remaining[0], 6000))
    assert all(after[name] == rows for name, rows in before.items() if name not in HISTORY_TABLES)


async def test_pruning_does_not_reset_daily_token_budget(paths):
    with open_store(paths) as store:
        await store.run_transaction(lambda db: insert_history(db, 0, 1500, time.time()))
        token_count = await EgressLog(store, None).count_tokens_today()
        assert await HistoryPruner(store, RetentionSettings(history_mib=1)).prune_history()
        assert await EgressLog(store, None).count_tokens_today() == token_count >= 1500


async def test_full_store_reports_error_and_recovers_after_deletion(paths):
    insert_image = "INSERT INTO pictures VALUES (?, '', 0, '', '', zeroblob(1000000))"
    with open_store(paths) as store:
        await HistoryPruner(store, RetentionSettings(store_mib=2)).limit_store_size()
        await store.fetch_rows(insert_image, "one")
        with pytest.raises(HearthError, match=r"retention\.store_mib"):
            await store.fetch_rows(insert_image, "two")
        await store.fetch_rows("DELETE FROM pictures")
        await store.fetch_rows(insert_image, "two")
