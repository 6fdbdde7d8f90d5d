"""The calendar index gives the same occurrences as the iCalendar library, and follows direct SQL writes."""

import random
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.calendar import ical
from gateway.features.calendar.repository import EventRepository
from gateway.store.database import Store

BERLIN = ZoneInfo("Europe/Berlin")
ZONES = ["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Asia/Shanghai", "Pacific/Auckland"]
FORMS = [*ZONES, "UTC", "floating", "date", "date"]
DST_DAYS = [datetime(2027, *day) for day in ((3, 14), (3, 28), (4, 4), (10, 3), (10, 31), (11, 7))]
RULES = [
    "DAILY", "DAILY", "DAILY;BYDAY=MO,TU,WE,TH,FR", "DAILY;BYMONTH=3,10", "WEEKLY", "WEEKLY;BYDAY=SU,TU",
    "WEEKLY;BYDAY=SU,MO,SA;WKST=SU", "WEEKLY;BYDAY=TH,FR;WKST=FR", "MONTHLY", "MONTHLY;BYMONTHDAY=31,1",
    "MONTHLY;BYMONTHDAY=-1,-4", "MONTHLY;BYDAY=2SU,-1SU", "MONTHLY;BYDAY=5MO,-2WE", "MONTHLY;BYDAY=SU",
    "MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-1,2", "MONTHLY;BYDAY=FR;BYMONTHDAY=13", "YEARLY",
    "YEARLY;BYMONTH=3,10", "YEARLY;BYMONTH=3,10;BYDAY=-1SU", "YEARLY;BYMONTH=11;BYDAY=SU;BYSETPOS=1",
    "YEARLY;BYMONTHDAY=28", "YEARLY;BYDAY=SU", "YEARLY;BYDAY=13SU", "WEEKLY;BYHOUR=2,14",
]  # fmt: skip


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path / "hearth.db", tmp_path / "key")) as database:
        yield database


def format_time(name, moment, form):
    if form == "date":
        return f"{name};VALUE=DATE:{moment:%Y%m%d}"
    zone = f";TZID={form}" if form in ZONES else ""
    return f"{name}{zone}:{moment:%Y%m%dT%H%M%S}{'Z' * (form == 'UTC')}"


def build_calendar(*events):
    lines = [line for event in events for line in ("BEGIN:VEVENT", *event, "END:VEVENT")]
    return "\r\n".join(["BEGIN:VCALENDAR", *lines, "END:VCALENDAR"]).encode()


def generate_series(generator, uid):
    """Returns its VEVENTs, and the times at which it is most likely to be expanded wrongly."""
    choose, form = generator.choice, generator.choice(FORMS)
    start = choose(DST_DAYS) - timedelta(choose([0, 1, 7, 28, 365, generator.randrange(500)]))
    start += timedelta(minutes=choose([0, 30, 120, 150, 540, 1410]))

    def format_span(begin):
        length = timedelta(choose([1, 3]) if form == "date" else choose([0, 1 / 24, 1 / 8, 1, 2.5]))
        ends = [[format_time("DTEND", begin + length, form)], [], [f"DURATION:P{choose([1, 2])}D"]]
        return [format_time("DTSTART", begin, form), *choose(ends)]

    def format_exception(name, moment):
        if form in ZONES and generator.random() < 0.3:
            return format_time(name, moment.replace(tzinfo=ZoneInfo(form)).astimezone(UTC), "UTC")
        return format_time(name, moment, choose([form] * 5 + ["date", "floating"]))

    master, overrides, edges = [f"UID:{uid}", f"SUMMARY:{uid}", *format_span(start)], [], [start]
    if generator.random() < 0.85:
        edges.append(until := start + timedelta(choose([-2, 0, 7, 56, 366])))
        limits = [f"UNTIL={until:%Y%m%d}", f"UNTIL={until:%Y%m%dT%H%M%S}Z", f"COUNT={choose([1, 3, 30])}"]
        interval = choose([1, 1, 2, 3])
        limit = choose([""] * 3 + [f";{item}" for item in limits])
        master.append(f"RRULE:FREQ={choose(RULES)};INTERVAL={interval}{limit}")
        for days in generator.sample([0, 1, 2, 6, 7, 14, 28, 42, 365], generator.randrange(5)):
            edges.append(slot := start + timedelta(days))
            if generator.random() < 0.6:
                master.append(format_exception("EXDATE", slot))
            if generator.random() < 0.6:
                edges.append(moved := slot + timedelta(hours=choose([0, 3, -48, 240])))
                status = choose(["STATUS:CONFIRMED"] * 3 + ["STATUS:CANCELLED"])
                fields = [f"UID:{uid}", "SUMMARY:moved", "LOCATION:Room 2", status]
                overrides.append([*fields, format_exception("RECURRENCE-ID", slot), *format_span(moved)])
    return [master, *overrides][bool(overrides) and generator.random() < 0.1 :], edges


def describe_occurrence(item):
    times = (item.start, item.end, item.recurrence_id)
    return (item.title, item.location, item.repeats, *(moment.isoformat() for moment in times))


@pytest.mark.integration
@pytest.mark.parametrize("seed", range(2))
async def test_index_expansion_matches_library_for_generated_series(store, seed):
    generator, statistics = random.Random(seed), Counter()
    for number in range(50):
        repository, owner = EventRepository(store, ZoneInfo(generator.choice(ZONES))), f"person {number}"
        events, edges = generate_series(generator, f"series {number}")
        await repository.import_file(build_calendar(*events), DataLabels(owner))
        [[text]] = await store.fetch_rows("SELECT ical FROM calendar WHERE owner = ?", owner)
        query = "SELECT pattern FROM calendar_index WHERE owner = ? ORDER BY number"
        patterns = [row[0] for row in await store.fetch_rows(query, owner)]
        assert patterns == [row.pattern for row in ical.compile_text(text, 0, 0)]
        statistics["compiled"] += all(patterns)
        for edge in [*edges, *generator.sample(DST_DAYS, 3)]:
            start = (edge - timedelta(hours=generator.choice([0, 0, 1, 24]))).replace(tzinfo=repository.zone)
            end = start + timedelta(minutes=generator.choice([0, 1, 1440, 1440, 10_080, 100_000]))
            expected = sorted(map(describe_occurrence, ical.expand_series(text, start, end, repository.zone)))
            results = await repository.find_events(owner, start, end)
            assert sorted(describe_occurrence(item.occurrence) for item in results) == expected, (
                text,
                start,
                end,
            )
            statistics["occurrences"] += len(expected)
    assert statistics["compiled"] >= 35 and statistics["occurrences"] > 200


@pytest.fixture
async def repository(store):
    repository = EventRepository(store, BERLIN)
    event = [
        "UID:1",
        "SUMMARY:Chemotherapy",
        "DTSTART;TZID=Europe/Berlin:20200106T090000",
        "RRULE:FREQ=WEEKLY",
    ]
    await repository.import_file(build_calendar(event), DataLabels(HOUSEHOLD))
    return repository


async def query_monday(repository):
    start = datetime(2027, 3, 29, tzinfo=BERLIN)
    results = await repository.find_events(HOUSEHOLD, start, start + timedelta(1))
    return [(item.occurrence.title, item.labels.local_only) for item in results]


@pytest.mark.unit
async def test_indexed_query_parses_no_icalendar_text(repository, monkeypatch):
    monkeypatch.delattr(ical, "_parse_calendar")
    assert await query_monday(repository) == [("Chemotherapy", False)]


@pytest.mark.unit
async def test_index_follows_direct_sql_and_keeps_no_deleted_text(store, repository, monkeypatch):
    await store.fetch_rows("UPDATE calendar SET local_only = 1")
    assert await query_monday(repository) == [("Chemotherapy", True)]
    await store.fetch_rows("UPDATE calendar SET ical = replace(ical, 'Chemotherapy', 'Choir')")
    assert [row[0] for row in await store.fetch_rows("SELECT pattern FROM calendar_index")] == [None]
    assert await query_monday(repository) == [("Choir", True)]
    await repository.build_index()
    monkeypatch.delattr(ical, "_parse_calendar")
    assert await query_monday(repository) == [("Choir", True)]
    await store.fetch_rows("INSERT OR REPLACE INTO calendar SELECT * FROM calendar")
    assert [row[0] for row in await store.fetch_rows("SELECT pattern FROM calendar_index")] == [None]
    await store.fetch_rows("DELETE FROM calendar")
    assert await query_monday(repository) == await store.fetch_rows("SELECT * FROM calendar_index") == []
