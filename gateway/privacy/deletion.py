"""Deletion hook for the egress log."""

from functools import partial
from urllib.parse import urlsplit

from gateway.core.settings import Settings
from gateway.privacy.egress_log import is_configured_host
from gateway.store.database import Connection, Row, Store
from gateway.store.deletion_hook import Deletion, TableHook, extract_text, parse_json_or_text

DELETED_URL = "the web"  # replaces a URL whose host would disclose the request


class EgressLogHook(TableHook):
    """Clears the payload and URL. The entry, its timestamp and its token count remain."""

    position = 110
    table = "ledger"
    key_columns = ("id", "turn", "at")

    def __init__(self, store: Store, settings: Settings) -> None:
        super().__init__(store)
        self._settings = settings

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        has_content = row["sent"] or row["url"] != self._strip_url(row)
        if not (has_content and deletion.selects_turn_record(row, partial(_extract_request_text, row))):
            return False
        deletion.counts["egress_entries"] += 1
        if row["outcome"] != "not reached":
            deletion.retained.add("providers")
        return True

    def delete_row(self, db: Connection, row: Row) -> None:
        db.execute("UPDATE ledger SET sent = '', url = ? WHERE id = ?", (self._strip_url(row), row["id"]))

    def delete_turn_records(self, db: Connection, turn_id: str) -> None:
        db.execute("UPDATE ledger SET sent = '' WHERE turn = ?", (turn_id,))

    def _strip_url(self, row: Row) -> str:
        """An LLM endpoint or a tool name comes from the settings. Any other URL may contain content."""
        url = str(row["url"])
        if row["outcome"] != "verbatim" or "://" not in url:
            return url
        try:
            parts = urlsplit(url)
        except ValueError:
            return DELETED_URL
        is_configured = is_configured_host(self._settings, parts.netloc)
        return f"{parts.scheme}://{parts.netloc}" if is_configured else DELETED_URL


def _extract_request_text(row: Row) -> str:
    """For an LLM request, return only the conversation, without the tool schemas and system prompt."""
    payload = parse_json_or_text(row["sent"])
    if isinstance(payload, dict) and isinstance(messages := payload.get("messages"), list):
        payload = [
            [message.get("content"), message.get("tool_calls")] if isinstance(message, dict) else message
            for message in messages
            if not (isinstance(message, dict) and message.get("role") == "system")
        ]
    return extract_text([row["url"] if row["outcome"] == "verbatim" else "", payload])
