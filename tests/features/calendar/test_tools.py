"""Calendar tools, import and export, and subscriptions."""

from contextlib import suppress
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.features.calendar import ical
from gateway.features.calendar.importer import read_calendar
from gateway.features.calendar.models import CalendarError
from tests.support.fake_services import build_icalendar

BERLIN = ZoneInfo("Europe/Berlin")
YEAR = datetime(2030, 1, 1, tzinfo=BERLIN), datetime(2031, 1, 1, tzinfo=BERLIN)
CHOIR = (
    "UID:c\nSUMMARY:Choir\\, 合唱\nDTSTART;TZID=Europe/Berlin:20300325T190000\n"
    "DURATION:PT2H\nRRULE:FREQ=WEEKLY;COUNT=3"
)


def list_start_times(data):
    parsed = read_calendar(data, BERLIN)
    occurrences = [
        item for series in parsed.series for item in ical.expand_series(series.ical, *YEAR, BERLIN)
    ]
    return sorted(item.start.isoformat() for item in occurrences)


# The unit tests come first: once the module's hub runs, its connections would count against them.
@pytest.mark.unit
@pytest.mark.parametrize(
    ("start", "expected"),
    [
        (":20300701T100000Z", "2030-07-01T12:00:00+02:00"),
        (":20300701T100000", "2030-07-01T10:00:00+02:00"),
        (";TZID=Eastern Standard Time:20300701T100000", "2030-07-01T16:00:00+02:00"),
        (";VALUE=DATE:20300701", "2030-07-01"),
    ],
)
def test_each_dtstart_form_is_parsed(start, expected):
    assert list_start_times(b"\xef\xbb\xbf" + build_icalendar(f"SUMMARY:x\nDTSTART{start}").encode()) == [
        expected
    ]


@pytest.mark.unit
@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Subject,Start Date\nx,1/2/2030", "not an iCalendar"),
        ("", "not an iCalendar"),
        (build_icalendar(CHOIR)[:-20], "no END:VEVENT"),
        (build_icalendar("SUMMARY:x"), "no DTSTART"),
        (build_icalendar("SUMMARY:x\nDTSTART:1/2/2030"), "DTSTART"),
        (build_icalendar("SUMMARY:x\nDTSTART;TZID=Nowhere:20300701T100000"), "unknown time zone"),
        (build_icalendar("SUMMARY:x\nDTSTART:20300701T100000\nRRULE:FREQ=SECONDLY"), "times a day"),
    ],
)
def test_invalid_file_is_rejected_with_cause(text, cause):
    with pytest.raises(CalendarError, match=cause):
        read_calendar(text.encode(), BERLIN)


@pytest.mark.unit
@given(st.integers(0, 180), st.integers(0, 8), st.text("0:;=,\nZT-", max_size=3))
def test_corrupted_file_is_rejected_or_queryable(offset, length, replacement):
    text = build_icalendar(CHOIR)
    with suppress(CalendarError):
        assert len(list_start_times((text[:offset] + replacement + text[offset + length :]).encode())) < 400


@pytest.mark.integration
def test_event_is_added_moved_listed_and_cancelled(device, call_tool):
    assert call_tool(
        device, "calendar_add", title="dentist", start="2030-02-04T09:30", end="2030-02-04T10:00"
    ) == ("I added dentist on Monday, February 4, 2030 at 9:30 a.m. until 10 a.m.")
    call_tool(device, "calendar_move", title="the dentist", on="2030-02-04", start="2030-02-06")
    assert call_tool(device, "calendar_events", start="2030-02-01", end="2030-02-06") == (
        "In the calendar: dentist on Wednesday, February 6, 2030 at 9:30 a.m. until 10 a.m."
    )
    assert (
        call_tool(device, "calendar_add", title="trip", start="02/03/2030")
        == "Which day and time do you mean?"
    )
    assert call_tool(device, "calendar_cancel", title="dentist", on="2030-02-06").startswith("I cancelled")
    assert "nothing" in call_tool(device, "calendar_events", start="2030-02-06")


@pytest.mark.integration
def test_change_to_one_occurrence_is_exported(hub, device, call_tool, tmp_path):
    singer, file = hub.add_device("--person", "Singer"), tmp_path / "in.ics"
    file.write_bytes(build_icalendar(CHOIR).encode())
    for _ in range(2):
        assert hub.run_json("calendar", "import", file, "--person", "Singer")["events"] == 1
    assert "nothing" in call_tool(device, "calendar_events", start="2030-03-25")
    call_tool(singer, "calendar_cancel", title="choir", on="2030-03-25")
    call_tool(singer, "calendar_move", title="choir", on="2030-04-08", start="2030-04-09T18:00")
    hub.run("calendar", "export", tmp_path / "out.ics", "--person", "Singer")
    # DST begins on 31 March.
    expected = ["2030-04-01T19:00:00+02:00", "2030-04-09T18:00:00+02:00"]
    assert list_start_times((tmp_path / "out.ics").read_bytes()) == expected
    events = hub.run_json("calendar", "list", "--person", "Singer", "--from", "2030-03-20", "--days", "30")
    assert [(item["start"], item["title"]) for item in events] == [(item, "Choir, 合唱") for item in expected]


@pytest.mark.integration
def test_subscribed_calendar_is_read_only(hub, device, call_tool):
    other = hub.add_device("--person", "Fan")
    assert "read-only calendar school" in call_tool(device, "calendar_events", start="2030-06-12")
    assert call_tool(other, "calendar_cancel", title="sports day", on="2030-06-12") == (
        "Sports day is in the subscribed calendar school, which is read-only."
    )


@pytest.mark.system
def test_event_is_added_and_moved_by_voice_commands(hub):
    device = hub.add_device("--person", "Planner")
    assert (
        hub.get_reply(device, "pencil in a haircut tomorrow at 3 pm") == "I added haircut tomorrow at 3 p.m."
    )
    assert hub.get_reply(device, "move it to four") == "I moved haircut to tomorrow at 4 p.m."
    [event] = hub.run_json("calendar", "list", "--person", "Planner")
    assert "T16:00" in event["start"]
