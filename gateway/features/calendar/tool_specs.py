"""The schemas of the calendar's tools. No argument is required, because a tool asks for what is missing."""

from gateway.tools.schemas import build_nonblank_schema, build_string_schema, build_tool_spec

MAX_TITLE_CHARS = 200
MAX_TIME_CHARS = 40
MAX_MINUTES = 366 * 24 * 60  # of a duration or a shift

_FLAG = {"type": "boolean"}
_TIME_OF_DAY = {"type": "string", "pattern": "^([01][0-9]|2[0-3]):[0-5][0-9]$"}
_POSITION = {"type": "integer", "not": {"const": 0}, "description": "1: the next one. -1: the last"}
_TIMES = {
    "start": build_nonblank_schema("ISO 8601 local time, or a date alone for all day", MAX_TIME_CHARS),
    "end": build_string_schema("Only if the user gave one", MAX_TIME_CHARS),
    "minutes": {"type": "integer", "minimum": 1, "maximum": MAX_MINUTES, "description": "The duration"},
    "day": build_string_schema("The user's words, if they are too vague for `start`"),
}
_SELECTOR = {
    "title": build_nonblank_schema("Words of the event's title", MAX_TITLE_CHARS),
    "on": build_string_schema("The date or time that it is on now", MAX_TIME_CHARS),
    "until": build_string_schema("The end of a range that starts at `on`", MAX_TIME_CHARS),
    "at": {**_TIME_OF_DAY, "description": "Its time now, if its day is unknown"},
    "position": _POSITION,
}

LIST_SPEC = build_tool_spec(
    "calendar_events",
    "Look in the calendar: appointments, meetings and events on a day, or by title.",
    {
        "start": build_string_schema("The first date. Default: now", MAX_TIME_CHARS),
        "end": build_string_schema("The last date", MAX_TIME_CHARS),
        "title": build_string_schema("Only events with these words", MAX_TITLE_CHARS),
        "position": _POSITION,
    },
)
ADD_SPEC = build_tool_spec(
    "calendar_add",
    "Add an appointment, meeting or event to the calendar.",
    {
        "title": build_nonblank_schema("What it is", MAX_TITLE_CHARS),
        **_TIMES,
        "place": build_string_schema("Where"),
        "repeat": build_string_schema("daily, weekly, monthly, yearly, or an RRULE"),
    },
)
MOVE_SPEC = build_tool_spec(
    "calendar_move",
    "Move a calendar event to another day or time.",
    {
        **_SELECTOR,
        **_TIMES,
        "time": {**_TIME_OF_DAY, "description": "On the same day"},
        "may_be_pm": _FLAG,
        "shift_minutes": {"type": "integer", "minimum": -MAX_MINUTES, "maximum": MAX_MINUTES},
    },
)
CANCEL_SPEC = build_tool_spec(
    "calendar_cancel",
    "Cancel an appointment, meeting or event in the calendar.",
    {**_SELECTOR, "all": {**_FLAG, "description": "Every event that matches"}, "all_repeats": _FLAG},
)
