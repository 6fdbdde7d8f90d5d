"""The `hearth memory` commands that stream data or ask for confirmation."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

from tqdm import tqdm

from gateway.core import declarations
from gateway.core.declarations import AdminClient, Argument, AssumeYes, CommandGroup, Json, declare_command
from gateway.core.errors import AdminError
from gateway.core.terminal import confirm_deletion, format_record, print_result
from gateway.core.text_files.line_input import read_json_lines, read_stdin_lines
from gateway.memory.import_format import ImportRecord
from gateway.memory.language_data import MEMORY_LOCALES

MAX_BATCH_RECORDS, MAX_BATCH_CHARS = 256, 100_000  # per transaction, which may block a concurrent turn
CLI_LANGUAGE = "en"
MEMORY_GROUP = CommandGroup("memory", "search, import, export and forget what Hearth remembers")

MemoryOwner = Annotated[str | None, Argument("whose memory (default: the household's)")]
PersonFilter = Annotated[str | None, Argument("only this person's (default: everyone's)")]
Topic = Annotated[str | None, Argument("whatever holds these words", "--about", "TOPIC", is_exclusive=True)]


@declare_command("memory import", "read JSON Lines of id, text and when", position=1)
def import_memories(
    client: AdminClient, /, file: str, *, person: MemoryOwner = None, as_json: bool = False
) -> None:
    path, max_bytes = Path(file), declarations.MAX_FILE_BYTES
    if path.stat().st_size > max_bytes:
        raise AdminError(f"{path} is larger than the limit of {max_bytes >> 20} MiB. Split it.")
    numbered_records, report = read_json_lines(path, ImportRecord)
    first_by_id: dict[tuple[str | None, str], tuple[int, str]] = {}
    records = []
    for line_number, record in numbered_records:
        key = (person or record.person, record.id)
        first_line_number, first_text = first_by_id.setdefault(key, (line_number, record.text))
        if record.text == first_text:
            records.append(record)
        else:
            report.skip_entry(line_number, "a row", f"line {first_line_number} has the id {record.id!r} too")
    if report.skipped_count and not records:
        raise AdminError("\n".join([f"{path} has no valid row:", *report.warnings]))
    client.call_operation("validate_memory_owners", names=list({name for name, _ in first_by_id if name}))
    counts = Counter(added=0, replaced=0, unchanged=0, quarantined=0)
    with tqdm(total=len(records), unit=" turns", desc="Importing", file=sys.stderr) as progress:
        for batch in _iter_batches(records):
            result = client.call_operation("import_memories", records=batch, source=path.name, person=person)
            counts.update(result)
            progress.update(len(batch))
    print_result({"read": len(records), **counts, **report.to_json()}, as_json)
    if counts["quarantined"]:
        print("Some lines were quarantined as instructions. See `hearth memory review`.", file=sys.stderr)


@declare_command("memory search", "find what a turn would, for each line of input", position=2)
def search_memories(
    client: AdminClient,
    /,
    query: Annotated[str | None, Argument("one query, in place of standard input")] = None,
    *,
    limit: Annotated[int, Argument("how many matches (3)", "-k", "N")] = 3,
    person: MemoryOwner = None,
    as_json: bool = False,
) -> None:
    for text in [query] if query else read_stdin_lines():
        matches = client.call_operation("search_memories", query=text, limit=limit, person=person)
        if as_json:
            print(json.dumps({"matches": matches}, ensure_ascii=False), flush=True)
        else:
            print("\n\n".join(map(format_record, matches)) or "No match.", end="\n\n", flush=True)


@declare_command("memory export", "print all memories as JSON Lines", position=4)
def export_memories(client: AdminClient, /, *, person: PersonFilter = None) -> None:
    after = 0
    while page := client.call_operation("export_memories", after=after, person=person):
        for record in page:
            after = record.pop("row")
            print(json.dumps(record, ensure_ascii=False))


@declare_command("memory forget", "forget, for good", position=6)
def delete_memories(
    client: AdminClient,
    /,
    id: Annotated[str | None, Argument("one memory", is_exclusive=True)] = None,
    *,
    topic: Topic = None,
    everything: Annotated[bool, Argument("everything", "--all", is_exclusive=True)] = False,
    person: PersonFilter = None,
    yes: AssumeYes = False,
    as_json: bool = False,
) -> None:
    selector = "all" if everything else "id" if topic is None else "about"
    if selector != "id":
        subject = "everything" if everything else f"everything about {topic}"
        kinds = "memories, conversations, list items, reminders, alarms, timers, calendar events and images"
        confirm_deletion(yes, f"This permanently deletes {subject} for {person or 'everyone'}: {kinds}.")
    value = id or topic or ""
    result = client.call_operation("delete_memories", selector=selector, value=value, person=person)
    if "retained" in result and not as_json:
        descriptions = MEMORY_LOCALES[CLI_LANGUAGE].retained
        result["retained"] = "; ".join(descriptions[key] for key in result["retained"])
    print_result(result, as_json)


@declare_command("memory retention", "show or set how long things are kept", position=7)
def configure_retention(
    client: AdminClient,
    /,
    days: Annotated[int | None, Argument("0 is for ever")] = None,
    *,
    person: PersonFilter = None,
    yes: AssumeYes = False,
    as_json: bool = False,
) -> None:
    if days and not yes:
        counts = client.call_operation("preview_retention", days=days, person=person)
        subject = f"data older than {days} days for {person or 'everyone'}"
        effect = f"{counts['memories']} memories and {counts['turns']} turns now, and more as it ages"
        confirm_deletion(yes, f"This permanently deletes {subject}: {effect}.")
    periods = client.call_operation("configure_retention", days=days, person=person)
    print_result(periods, as_json, _format_periods)


def _format_periods(periods: list[Json]) -> str:
    pairs = ((period["person"] or "household", period["days"]) for period in periods)
    return format_record({name: f"{days} days" if days else "unlimited" for name, days in pairs})


def _iter_batches(records: Sequence[ImportRecord]) -> Iterator[list[Json]]:
    batch, char_count = [], 0
    for count, record in enumerate(records, 1):
        batch.append(record.model_dump(mode="json"))
        char_count += len(record.text)
        if len(batch) == MAX_BATCH_RECORDS or char_count > MAX_BATCH_CHARS or count == len(records):
            yield batch
            batch, char_count = [], 0
