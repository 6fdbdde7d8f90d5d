"""The alarms of imported events, with an injected clock."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.calendar.alarms import POLL_INTERVAL_SECONDS, AlarmScheduler
from gateway.features.calendar.models import CalendarError
from gateway.features.calendar.repository import EventRepository
from gateway.fleet.outbox import Announcement
from gateway.tools.schedule import ClockReading
from tests.support.fake_services import build_icalendar

pytestmark = pytest.mark.unit

ZONE = ZoneInfo("Europe/Berlin")
TIMES = "DTSTART:20300107T090000\nDTEND:20300107T100000"


def build_event(trigger=":-PT15M", lines=TIMES, action="DISPLAY"):
    return f"UID:1\nSUMMARY:Vet\n{lines}\nBEGIN:VALARM\nACTION:{action}\nTRIGGER{trigger}\nEND:VALARM"


def parse_time(text):
    return datetime.fromisoformat(f"2030-{text}").replace(tzinfo=ZONE)


class AlarmFixture:
    def __init__(self, features):
        self.features = features

    async def restart_scheduler(self):
        await self.features.start()
        self.schedule, self.outbox = self.features.schedule, self.features.outbox
        self.repository = await self.features.resolve_instance(EventRepository)
        self.scheduler = await self.features.resolve_instance(AlarmScheduler)

    async def import_event(self, event, owner=HOUSEHOLD, subscription=""):
        return await self.repository.import_file(
            build_icalendar(event).encode(), DataLabels(owner, local_only=True), subscription
        )

    async def poll_at(self, text):
        """Returns the reminders that this poll created."""
        self.features.now = ClockReading(parse_time(text).timestamp(), 0, "boot")
        known_ids = set(self.schedule.entries)
        while await self.scheduler.poll_alarms() < POLL_INTERVAL_SECONDS:
            pass
        return [entry for entry in self.schedule.entries.values() if entry.id not in known_ids]

    async def get_event(self):
        return (await self.repository.find_events(HOUSEHOLD, parse_time("01-07"), parse_time("01-08")))[0]


@pytest.fixture
async def alarms(features):
    fixture = AlarmFixture(features)
    await fixture.restart_scheduler()
    return fixture


@pytest.mark.parametrize(
    "trigger", [":-PT15M", ";RELATED=END:-PT1H15M", ";VALUE=DATE-TIME:20300107T074500Z", ":-P0DT0H15M0S"]
)
async def test_alarm_fires_once_for_its_owner(alarms, trigger):
    person = await alarms.features.devices.people.add_person("Tove", "member")
    assert (await alarms.import_event(build_event(trigger), person.id)).alarm_count == 1
    assert await alarms.poll_at("01-07T08:44") == []
    assert alarms.schedule.entries == {}
    (entry,) = await alarms.poll_at("01-07T08:45")
    assert entry.text == "Vet on Monday, January 7 at 9 a.m."
    assert entry.labels == DataLabels(person.id, local_only=True)
    await alarms.schedule.save_changes([], [entry])
    await alarms.restart_scheduler()
    await alarms.import_event(build_event(trigger, f"{TIMES}\nLOCATION:Town"), person.id)
    assert await alarms.poll_at("01-07T08:46") == []


async def test_only_current_occurrence_fires_after_downtime(alarms):
    await alarms.import_event(build_event(lines=f"{TIMES}\nRRULE:FREQ=DAILY"))
    await alarms.poll_at("01-01T00:00")
    await alarms.restart_scheduler()
    assert await alarms.poll_at("01-20T12:00") == []
    (entry,) = await alarms.poll_at("02-20T08:55")
    assert entry.due == parse_time("02-20T08:45").timestamp()
    assert len(await alarms.poll_at("02-21T08:45")) == len(alarms.schedule.entries) == 1


@pytest.mark.parametrize("lines", [TIMES, f"{TIMES}\nRRULE:FREQ=WEEKLY"])
async def test_alarm_follows_moved_or_cancelled_event(alarms, lines):
    await alarms.import_event(build_event(lines=lines))
    await alarms.poll_at("01-01T00:00")
    start = parse_time("01-07T14:00")
    await alarms.repository.move_event(await alarms.get_event(), start, start + timedelta(hours=1))
    assert await alarms.poll_at("01-07T08:45") == []
    (entry,) = await alarms.poll_at("01-07T13:45")
    await alarms.outbox.post(Announcement("reminder", entry.text, entry.labels, id=entry.id))
    await alarms.repository.cancel_events([await alarms.get_event()], all_occurrences=False)
    await alarms.poll_at("01-07T13:46")
    assert (alarms.schedule.entries, alarms.outbox.pending) == ({}, {})


@pytest.mark.parametrize(
    ("event", "subscription"),
    [
        (build_event(lines="DTSTART:20300107T084000", trigger=":PT0S"), ""),
        (build_event(lines=f"{TIMES}\nSTATUS:CANCELLED"), ""),
        (build_event(trigger=":-P7D"), ""),
        (build_event(action="NONE"), ""),
        (build_event(), "feed"),
    ],
)
async def test_inapplicable_alarm_does_not_fire(alarms, event, subscription):
    await alarms.import_event(event, subscription=subscription)
    assert await alarms.poll_at("01-07T08:45") == []


async def test_alarm_fires_after_clock_was_ahead(alarms):
    await alarms.import_event(build_event())
    assert await alarms.poll_at("12-01T00:00") == await alarms.poll_at("01-01T00:00") == []
    assert len(await alarms.poll_at("01-07T08:45")) == 1


async def test_subscription_skips_invalid_event_and_rejects_truncated_file(alarms):
    text = build_icalendar(build_event(), "SUMMARY:No start")
    await alarms.repository.import_file(text.encode(), DataLabels(HOUSEHOLD), "feed")
    with pytest.raises(CalendarError, match="END:VCALENDAR"):
        await alarms.repository.import_file(
            text.replace("Vet", "New")[:-20].encode(), DataLabels(HOUSEHOLD), "feed"
        )
    assert (await alarms.get_event()).occurrence.title == "Vet"


async def test_events_with_shared_uid_replace_stored_event(alarms):
    await alarms.import_event(build_event())
    data = build_icalendar(build_event(), build_event().replace("Vet", "Farrier")).encode()
    assert [
        (await alarms.repository.import_file(data, DataLabels(HOUSEHOLD))).replaced_count for _ in range(2)
    ] == [0, 2]
    assert len(await alarms.poll_at("01-07T08:45")) == 2
