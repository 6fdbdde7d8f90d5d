"""The JSON Lines format of `hearth memory import`, and the limits on a memory's text."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, StringConstraints, model_validator

MAX_NOTE_CHARS = 8000
MAX_TEXT_CHARS = 100_000  # enough for a saved web page
# By normalized key: lower case, without separators.
_KEY_ALIASES = {
    **dict.fromkeys(("when", "date", "time", "datetime", "timestamp", "created", "createdat"), "when"),
    **dict.fromkeys(("localonly", "private"), "local_only"),
    **{key: key for key in ("id", "text", "kind", "person", "untrusted")},
}
_DERIVED_KEYS = {"state", "source", "dated", "nature", "confidence"}  # exported, and recomputed by an import

NoteText = Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_NOTE_CHARS)]


def _parse_iso_datetime(value: object) -> object:
    """Accepts only ISO 8601. Pydantic would parse "20240105" or 45296 as a Unix timestamp."""
    if value is None or (isinstance(value, str) and not value.strip()):
        return None
    try:
        parsed = datetime.fromisoformat(value.strip() if isinstance(value, str) else "")
    except ValueError:
        raise ValueError(f"{str(value)[:40]} is not ISO 8601, such as 2027-03-28T06:30:00") from None
    if not 1900 < parsed.year < 3000:
        raise ValueError(f"the year {parsed.year} is out of range")
    return parsed


class ImportRecord(BaseModel, frozen=True, extra="forbid", coerce_numbers_to_str=True):
    id: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    text: Annotated[str, StringConstraints(pattern=r"\S", max_length=MAX_TEXT_CHARS)]
    when: Annotated[datetime | None, BeforeValidator(_parse_iso_datetime)] = None
    # Fields that an export adds.
    kind: Literal["said", "note"] = "said"
    person: str | None = None
    local_only: bool = False
    untrusted: bool = False

    @model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, fields: object) -> object:
        """An unknown key is an error: ignoring it could drop a record's `local_only` flag or its date."""
        if not isinstance(fields, dict):
            return fields
        values: dict[str, object] = {}
        for key, value in fields.items():
            normalized_key = re.sub(r"[\s_-]", "", key.lower())
            name = _KEY_ALIASES.get(normalized_key) or key
            if normalized_key not in _DERIVED_KEYS and values.setdefault(name, value) != value:
                raise ValueError(f"{key!r} contradicts another key for {name!r}")
        return values
