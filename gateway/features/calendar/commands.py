import sys
from pathlib import Path
from typing import Annotated

from gateway.core.declarations import AdminClient, Argument, declare_command
from gateway.core.file_export import save_file

CalendarOwner = Annotated[str | None, Argument("whose calendar (default: the household's)")]
OutputFile = Annotated[str | None, Argument("default: standard output")]


@declare_command("calendar export", "write an iCalendar file", has_json=False, position=1)
def write_calendar_file(
    client: AdminClient, /, file: OutputFile = None, *, person: CalendarOwner = None
) -> None:
    data = client.call_operation("export_calendar", person=person).encode()
    if file:
        save_file(Path(file), data)
    else:
        sys.stdout.buffer.write(data)
