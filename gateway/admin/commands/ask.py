"""`hearth ask`: runs one turn in the daemon."""

import base64
import json
from pathlib import Path
from typing import Annotated

from gateway.core.declarations import AdminClient, Argument, declare_command, read_file_argument
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths

AudioPath = Annotated[str | None, Argument("a recording, in any common format", metavar="FILE")]


@declare_command("ask", "take one turn through the running hub")
def run_turn(
    paths: DataPaths,
    client: AdminClient,
    /,
    text: Annotated[str | None, Argument(is_exclusive=True)] = None,
    *,
    audio: Annotated[AudioPath, Argument(is_exclusive=True)] = None,
    out: Annotated[str | None, Argument("where to save the spoken answer", metavar="FILE")] = None,
    person: Annotated[str | None, Argument("ask as this person, rather than as the household")] = None,
    as_json: bool = False,
) -> None:
    output_path = Path(out) if out else None
    if output_path and not output_path.absolute().parent.is_dir():
        raise AdminError(f"--out: the directory {output_path.parent} does not exist.")
    if text is not None and not text.strip():
        raise AdminError("There is nothing to ask: the text is blank.")
    suffix = output_path.suffix.lower().lstrip(".") if output_path else None
    response = client.send_request(
        "ask",
        text=text and text.strip().encode(errors="replace").decode(),
        audio=audio and read_file_argument(audio),
        person=person,
        out=None if suffix is None else {"": "wav", "ogg": "opus"}.get(suffix, suffix),
    )
    if not response:
        command = "`sudo systemctl start hearth`" if paths.is_service else "scripts/start or `hearth serve`"
        raise AdminError(f"The hub is not running. Start it with {command}.")
    outcome = {"type": "error", "code": "internal", "message": "The hub stopped before it had answered."}
    for message in map(json.loads, response):
        if message["type"] == "file" and output_path:
            output_path.write_bytes(base64.b64decode(message["data"]))
        elif as_json:
            print(json.dumps(message, ensure_ascii=False), flush=True)
        elif message["type"] == "transcript":
            print(f"> {message['text']}")
        elif message["type"] != "holding":
            print(message.get("text", "\n"), end="", flush=True)
        outcome = message if message["type"] in ("done", "error") else outcome
    if outcome["type"] == "error":
        raise AdminError(f"{outcome['code']}: {outcome['message']}")
