"""Deletion hooks for approval requests and the audit log."""

import json
from functools import partial

from gateway.core.data_labels import HOUSEHOLD
from gateway.store.database import Connection, Row
from gateway.store.deletion_hook import Deletion, TableHook, decode_url, extract_text, parse_json_or_text


class ApprovalHook(TableHook):
    position = 90
    table = "approvals"
    columns = f"*, coalesce(person, '{HOUSEHOLD}') AS owner"

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        is_selected = deletion.selects_turn_record(row, partial(_extract_argument_text, row))
        deletion.counts["approvals"] += is_selected
        return is_selected


class AuditHook(TableHook):
    position = 100
    table = "audit"
    key_columns = ("id", "turn", "at")  # SQLite reuses ids

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        if not deletion.selects_turn_record(row, partial(_extract_call_text, row)):
            return False
        if deletion.current_turn and row["turn"] == deletion.current_turn:
            # The call is still running and will update this row by id, so the id must not be reused.
            db.execute("UPDATE audit SET arguments = '{}', result = '{}' WHERE id = ?", (row["id"],))
            return False
        return True

    def delete_turn_records(self, db: Connection, turn_id: str) -> None:
        db.execute("DELETE FROM audit WHERE turn = ?", (turn_id,))


def _extract_argument_text(row: Row) -> str:
    return extract_text(parse_json_or_text(row["arguments"]))


def _extract_call_text(row: Row) -> str:
    return f"{_extract_argument_text(row)} {decode_url(json.loads(row['result']).get('message', ''))}"
