"""The `hearth notes export` command."""

import json
import re
from datetime import datetime
from pathlib import Path
from typing import Annotated

from gateway.core.declarations import AdminClient, Argument, CommandGroup, Json, declare_command
from gateway.core.file_export import write_new_file

MAX_TITLE_CHARS = 50  # at 4 bytes per character, within the 255-byte limit of a file name
MAX_ID_CHARS = 16
NOTES_GROUP = CommandGroup("notes", "export notes")

Directory = Annotated[str, Argument(metavar="DIR")]
PersonFilter = Annotated[str | None, Argument("only this person's (default: everyone's)")]


@declare_command("notes export", "write each note as a Markdown file", has_json=False)
def write_note_files(client: AdminClient, /, directory: Directory, *, person: PersonFilter = None) -> None:
    notes, output_directory = client.call_operation("export_notes", person=person), Path(directory)
    output_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    written_count = sum(_write_note(output_directory, note) for note in notes)
    print(f"{written_count} notes are in {output_directory}, unencrypted.")
    if skipped_count := len(notes) - written_count:
        print(f"{skipped_count} files there differ from their notes, and were not overwritten.")


def _write_note(directory: Path, note: Json) -> bool:
    saved_at = datetime.fromtimestamp(note["at"]).astimezone()
    fields = {"id": note["id"], "person": note["owner"], "saved": saved_at.isoformat(timespec="seconds")}
    fields |= {label: True for label in ("local_only", "untrusted") if note[label]}
    header = "".join(f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in fields.items())
    title = _build_slug(note["text"].partition("\n")[0], MAX_TITLE_CHARS)
    path = directory / f"{saved_at:%Y-%m-%d}-{title}-{_build_slug(note['id'], MAX_ID_CHARS)}.md"
    return write_new_file(path, f"---\n{header}---\n\n{note['text']}\n".encode())


def _build_slug(text: str, max_chars: int) -> str:
    return "-".join(re.findall(r"[^\W_]+", text.lower()))[:max_chars].rstrip("-") or "note"
