import re

from gateway.core.data_labels import HOUSEHOLD
from gateway.store.database import Connection, Row
from gateway.store.deletion_hook import Deletion, TableHook, parse_sources

_FOLD = re.compile(r"\r?\n[ \t]")
_TEXT_PROPERTY = re.compile(
    r"(?im)^(?:SUMMARY|LOCATION|DESCRIPTION|COMMENT|CATEGORIES|ATTENDEE|ORGANIZER|URL)([;:].*)"
)


class CalendarHook(TableHook):
    position = 40
    table = "calendar"
    key_columns = ("owner", "subscription", "uid")

    def select_row(self, deletion: Deletion, db: Connection, row: Row) -> bool:
        if row["owner"] != HOUSEHOLD and row["owner"] not in deletion.owners:
            return False
        text = _extract_event_text(row["ical"]) if deletion.topic else ""
        if row["subscription"] and not deletion.removes_person:  # the next refresh would restore it
            if (deletion.everything and row["owner"] in deletion.owners) or deletion.matches_topic(text):
                deletion.retained.add("subscriptions")
            return False
        is_selected = deletion.selects_item(db, row["owner"], parse_sources(row), text)
        deletion.counts["events"] += is_selected
        return is_selected


def _extract_event_text(ical: str) -> str:
    return " ".join(_TEXT_PROPERTY.findall(_FOLD.sub("", ical))).replace("\\n", " ").replace("\\N", " ")
