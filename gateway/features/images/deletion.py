from gateway.store.database import Connection, Row
from gateway.store.deletion_hook import Deletion, TableHook

# An image has no source labels, but the audit record of the creating call contains its id.
_CREATED_IN_TURN = "SELECT 1 FROM audit WHERE turn = ? AND tool = 'make_picture' AND instr(result, ?)"


class ImageHook(TableHook):
    position = 50
    table = "pictures"
    key_columns = ("id", "at")
    columns = "id, owner, at, prompt"

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        if deletion.cutoffs or row["owner"] not in deletion.owners:
            return False
        is_selected = deletion.everything or deletion.matches_topic(row["prompt"])
        if deletion.creating_turn and not is_selected:
            is_selected = bool(db.execute(_CREATED_IN_TURN, (deletion.creating_turn, row["id"])).fetchone())
        deletion.counts["pictures"] += is_selected
        return is_selected
