"""Timer durations and alarm times, through `hearth explain`: python -m bench.commands DATA_DIRECTORY

The timers are tests of OHF-Voice/intents (Open Home Foundation, CC-BY-4.0). The utterances are from
CLINC150 (Larson et al., CC-BY-3.0) and MASSIVE (Amazon, CC-BY-4.0).
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

from bench.report import missed_targets, print_result, read_rows
from tests.support.daemon_process import DaemonProcess

NOW = "2027-01-08T05:00:00+01:00"


def has_time_slot(row):
    """MASSIVE marks the times in its rows. It files reminders under the calendar."""
    is_reminder = row["intent"] == "calendar_set" and re.search("remind|提醒", row["text"])
    return (row["intent"] == "alarm_set" or is_reminder) and any(
        slot["type"] == "time" for slot in row["slots"]
    )


def report_rate(measure, hits, target):
    print_result(
        measure, f"{sum(hits) / len(hits):.1%} of {len(hits)}", target and sum(hits) >= target * len(hits)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data_directory = parser.parse_args().data
    utterances = read_rows(data_directory / "utterances.jsonl")
    timers = [
        row
        for row in read_rows(data_directory / "timers.jsonl")
        if row["intent"] == "HassStartTimer" and "conversation_command" not in row["slots"]
    ]
    timed = list(filter(has_time_slot, utterances))
    rows = [*timers, *timed]
    with tempfile.TemporaryDirectory() as directory:
        lines = "".join(" ".join(row["text"].split()) + "\n" for row in rows)
        process = DaemonProcess(Path(directory), timezone="Europe/Berlin").run(
            "explain", "--json", "--now", NOW, input=lines
        )
    for row, line in zip(rows, process.stdout.splitlines(), strict=True):
        row |= json.loads(line)["command"] or {"tool": None, "arguments": {}}

    for language in ("en", "zh"):
        units = {"hours": 3600, "minutes": 60, "seconds": 1}
        correct = [
            row["tool"] == "set_timer"
            and row["arguments"].get("seconds")
            == sum(row["slots"].get(unit, 0) * units[unit] for unit in units)
            for row in timers
            if row["lang"] == language
        ]
        report_rate(f"Simple timers with the correct duration, {language}", correct, 0.98)
        language_rows = [row for row in timed if row["lang"] == language]
        report_rate(
            f"Alarms and reminders with a stated time, {language}",
            ["at" in row["arguments"] for row in language_rows],
            0.8,
        )
    raise SystemExit(bool(missed_targets))


if __name__ == "__main__":
    main()
