from gateway.features.lists.names import SHOPPING, TO_DO
from gateway.features.lists.repository import ROW_KEY_COLUMNS
from gateway.store.database import Connection, Row
from gateway.store.deletion_hook import Deletion, TableHook, parse_sources


class ListHook(TableHook):
    position = 20
    table = "list_items"
    key_columns = ROW_KEY_COLUMNS

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        text = f"{row['text']} {_get_custom_name(row)}"
        is_selected = deletion.selects_item(db, row["owner"], parse_sources(row), text)
        deletion.counts["list_items"] += is_selected
        return is_selected


class ShareHook(TableHook):
    position = 21
    table = "list_shares"
    key_columns = ROW_KEY_COLUMNS

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        return deletion.selects_item(db, row["owner"], parse_sources(row), _get_custom_name(row))


def _get_custom_name(row: Row) -> str:
    """The name of a user-defined list is content too."""
    return "" if row["list"] in (SHOPPING, TO_DO) else str(row["list"])
