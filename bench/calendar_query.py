"""CPU time of one day's calendar query: python -m bench.calendar_query [--scale 10]

The calendar has 5,000 events over five years, 1,000 of them recurring with no end. The target is 50 ms.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path
from zoneinfo import ZoneInfo

from gateway.core.data_labels import HOUSEHOLD, DataLabels
from gateway.features.calendar.repository import EventRepository
from gateway.store.database import Connection, Store

ZONE = ZoneInfo("Europe/Berlin")
QUERY_START = datetime(2027, 3, 10, tzinfo=ZONE)
TARGET_MS = 50
RULES = {
    "mixed": [
        "FREQ=DAILY", "FREQ=WEEKLY", "FREQ=WEEKLY", "FREQ=WEEKLY;INTERVAL=2;BYDAY=MO,TH",
        "FREQ=WEEKLY;BYDAY=MO,TU,WE,TH,FR", "FREQ=MONTHLY", "FREQ=MONTHLY;BYDAY=2TU",
        "FREQ=MONTHLY;BYDAY=FR;BYSETPOS=-1", "FREQ=YEARLY", "FREQ=YEARLY",
    ],
    "daily": ["FREQ=DAILY"],
}  # fmt: skip


def build_calendar(rules: list[str]) -> bytes:
    generator, lines = random.Random(0), ["BEGIN:VCALENDAR", "VERSION:2.0"]
    for number in range(5000):
        start = QUERY_START + timedelta(generator.randrange(-1460, 365), hours=generator.randrange(7, 21))
        lines += [
            "BEGIN:VEVENT", f"UID:0-{generator.getrandbits(128):x}", f"SUMMARY:Event {number}",
            f"DTSTART;TZID={ZONE.key}:{start:%Y%m%dT%H%M%S}", "DURATION:PT1H", "LOCATION:Room 4",
            "DESCRIPTION:" + "Bring the forms. " * 10,
        ]  # fmt: skip
        if number % 5 == 0:
            skipped = start + timedelta(weeks=4)
            lines += [f"RRULE:{generator.choice(rules)}", f"EXDATE;TZID={ZONE.key}:{skipped:%Y%m%dT%H%M%S}"]
        lines.append("END:VEVENT")
    return "\r\n".join([*lines, "END:VCALENDAR"]).encode()


def copy_calendar(subscription: str, db: Connection) -> None:
    """Much faster than importing it again."""
    for statement in (
        "INSERT INTO calendar SELECT owner, ?, uid, first, last, ical, sources, local_only, untrusted"
        " FROM calendar WHERE subscription = ''",
        "DELETE FROM calendar_index WHERE subscription = ?",
        "INSERT INTO calendar_index SELECT owner, ?, uid, number, first, last, pattern"
        " FROM calendar_index WHERE subscription = ''",
    ):
        db.execute(statement, [subscription])


async def measure_query(repository: EventRepository, day_offset: int = 0) -> tuple[float, int]:
    """Milliseconds of CPU on all threads, and the number of occurrences."""
    start, start_time = QUERY_START + timedelta(day_offset), time.process_time()
    occurrences = await repository.find_events(HOUSEHOLD, start, start + timedelta(1))
    return (time.process_time() - start_time) * 1000, len(occurrences)


async def run_benchmark(directory: Path, scale: int, rules: list[str]) -> None:
    store, start_time = Store(directory / "hearth.db", directory / "key"), time.process_time()
    await EventRepository(store, ZONE).import_file(build_calendar(rules), DataLabels(HOUSEHOLD))
    print(f"import of 5,000 events: {time.process_time() - start_time:.1f} s")
    for number in range(1, scale):
        await store.run_transaction(partial(copy_calendar, f"copy {number}"))
    after_import_ms, occurrence_count = await measure_query(EventRepository(store, ZONE))
    store.close()
    store = Store(directory / "hearth.db", directory / "key")
    after_start_ms, _ = await measure_query(repository := EventRepository(store, ZONE))
    samples = [(await measure_query(repository, day_offset))[0] for day_offset in range(21)]
    store.close()
    print(f"{occurrence_count} occurrences on the first day; the target is {TARGET_MS} ms at scale 1")
    print(f"first query: {after_import_ms:.0f} ms after the import, {after_start_ms:.0f} ms after reopening")
    print(f"21 days: median {statistics.median(samples):.0f} ms, max {max(samples):.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1)
    parser.add_argument("--rules", choices=RULES, default="mixed")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(run_benchmark(Path(directory), arguments.scale, RULES[arguments.rules]))


if __name__ == "__main__":
    main()
