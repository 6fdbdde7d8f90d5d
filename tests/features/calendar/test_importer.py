"""Import of nonstandard iCalendar files."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from gateway.features.calendar import ical
from gateway.features.calendar.importer import read_calendar
from tests.support.fake_services import build_icalendar

pytestmark = pytest.mark.unit

ZONE = ZoneInfo("Europe/London")
SPAN = datetime(2030, 1, 1, tzinfo=ZONE), datetime(2033, 1, 1, tzinfo=ZONE)
START = "DTSTART:20300107T090000"
VALID_EVENT = f"UID:valid\nSUMMARY:Valid\n{START}"


def list_occurrences(parsed):
    occurrences = [item for series in parsed.series for item in ical.expand_series(series.ical, *SPAN, ZONE)]
    return sorted(occurrences, key=lambda item: item.start.isoformat())


def read_events(*events):
    return read_calendar(build_icalendar(*events).encode(), ZONE)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (f"{START}\nRRULE:FREQ=WEEKLY;BYDAY=MO, WE;COUNT=2;", "2030-01-07T09 2030-01-09T09"),
        (f"{START}\nRRULE:FREQ=DAILY;UNTIL=20300108", "2030-01-07T09 2030-01-08T09"),
        (
            "DTSTART;TZID=America/Los_Angeles:20300107T200000\nRRULE:FREQ=DAILY;UNTIL=20300108",
            "2030-01-08T04 2030-01-09T04",
        ),
        ("DTSTART:2030-01-07T09:00:00Z", "2030-01-07T09"),
        ('DTSTART;TZID="(UTC+01:00) Brussels, Copenhagen, Madrid, Paris":20300701T090000', "2030-07-01T08"),
        ("DTSTART;TZID=(GMT-05:00) Eastern Time (US & Canada):20300701T090000", "2030-07-01T14"),
        ('DTSTART;TZID="(UTC+08:00) 北京，重庆，香港特别行政区":20300701T090000', "2030-07-01T02"),
        # The Mid-Autumn Festival
        ("DTSTART;VALUE=DATE:20300912\nRRULE:RSCALE=CHINESE;FREQ=YEARLY", "2030-09-12 2031-10-01 2032-09-19"),
        (
            "DTSTART:20300203T080000\nRRULE:RSCALE=CHINESE;FREQ=MONTHLY;BYMONTHDAY=1,15;COUNT=3",
            "2030-02-03T08 2030-02-17T08 2030-03-04T08",
        ),
        (
            "DTSTART;VALUE=DATE:20280229\nRRULE:RSCALE=GREGORIAN;FREQ=YEARLY;SKIP=BACKWARD",
            "2030-02-28 2031-02-28 2032-02-29",
        ),
    ],
)
def test_nonstandard_start_or_rule_is_parsed(lines, expected):
    parsed = read_events(f"SUMMARY:x\n{lines}")
    assert [item.start.isoformat()[:13] for item in list_occurrences(parsed)] == expected.split()
    assert parsed.report.warnings == []


@pytest.mark.parametrize(
    ("lines", "expected", "warning_count"),
    [
        ("DTEND:20300107T100000\nDURATION:PT1H", "2030-01-07T10", 0),
        ("DTEND:20300107T100000\nDURATION:PT3H", "2030-01-07T10", 1),
        ("DTEND:20300107T020000", "2030-01-08T02", 1),
        ("DTEND:20290107T100000", "2030-01-07T09", 1),
        ("DTEND;VALUE=DATE:20300107", "2030-01-08T00", 1),
    ],
)
def test_contradictory_end_is_repaired_and_reported(lines, expected, warning_count):
    parsed = read_events(f"SUMMARY:x\n{START}\n{lines}")
    (occurrence,) = list_occurrences(parsed)
    assert (occurrence.start.hour, occurrence.end.isoformat()[:13]) == (9, expected)
    assert parsed.report.warning_count == warning_count


@pytest.mark.parametrize(
    ("lines", "encoding"),
    [
        ("SUMMARY:Frühstück für zwei", "cp1252"),
        ("SUMMARY:Frühstück für zwei", "utf-16"),
        ("SUMMARY;CHARSET=UTF-8;ENCODING=QUOTED-PRINTABLE:Fr=C3=BChst=C3=\n=BCck f=C3=BCr zwei", "ascii"),
        ("SUMMARY:Frühstück\nfür zwei", "utf-8"),
        (
            'SUMMARY:Frühstück für zwei\nX-APPLE-STRUCTURED-LOCATION;X-TITLE="1 Quay\nLeith\nUK":geo:1,2',
            "utf-8",
        ),
    ],
)
@pytest.mark.parametrize("line_ending", ["\r\n", " \n"])
def test_title_is_decoded_in_any_encoding(lines, encoding, line_ending):
    text = build_icalendar(f"{lines}\nLOCATION:Quay\n{START}").replace("\r\n", line_ending)
    parsed = read_calendar(text.encode(encoding), ZONE)
    assert [(item.title, item.location) for item in list_occurrences(parsed)] == [
        ("Frühstück für zwei", "Quay")
    ]
    assert parsed.report.warnings == []


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("", "no DTSTART"),
        ("DTSTART:7/1/2030", "DTSTART"),
        ("DTSTART;TZID=Atlantis:20300107T090000", "unknown time zone"),
        (f"{START}\nRRULE:FREQ=FORTNIGHTLY", "RRULE"),
        (f"{START}\nRRULE FREQ=DAILY", "invalid line"),
        (f"{START}\nRRULE:RSCALE=HEBREW;FREQ=YEARLY", "RSCALE=HEBREW"),
        (f"{START}\nBEGIN:VEVENT\n{VALID_EVENT}", "no END:VEVENT"),
    ],
)
def test_invalid_event_is_reported_and_others_are_imported(lines, cause):
    parsed = read_events(f"SUMMARY:Broken\n{lines}", VALID_EVENT)
    assert [item.title for item in list_occurrences(parsed)] == ["Valid"]
    assert parsed.report.skipped_count == 1
    assert parsed.report.warnings[0].startswith("line 4: skipped the event 'Broken'")
    assert cause in parsed.report.warnings[0]


def test_events_with_shared_uid_stay_distinct_and_revisions_merge():
    events = [
        "UID:1\nSUMMARY:Bins\nDTSTART:20300107T090000",
        "UID:1\nSUMMARY:Bins\nDTSTART:20300114T090000",
        "UID:2\nSEQUENCE:1\nSUMMARY:Vet\nDTSTART:20300121T090000",
        "UID:2\nSEQUENCE:0\nSUMMARY:Vet\nDTSTART:20300120T090000",
    ]
    parsed = read_events(*events)
    assert [item.start.day for item in list_occurrences(parsed)] == [7, 14, 21]
    assert parsed.duplicate_count == 1
    assert {item.uid for item in parsed.series} == {item.uid for item in read_events(*events[::-1]).series}


def test_guessed_time_zone_is_reported():
    parsed = read_events('SUMMARY:x\nDTSTART;TZID="(UTC+03:00) Unbekannt":20300107T090000')
    assert list_occurrences(parsed)[0].start.hour == 6
    assert "as Etc/GMT-3" in parsed.report.warnings[0]


@pytest.mark.parametrize("lines", ["CREATED:00001231T000000Z", "BEGIN:VALARM\nTRIGGER:soon\nEND:VALARM"])
def test_invalid_optional_property_does_not_skip_event(lines):
    parsed = read_events(f"{VALID_EVENT}\n{lines}")
    assert [item.title for item in list_occurrences(parsed)] == ["Valid"]
    assert "ignored an invalid" in parsed.report.warnings[0]
