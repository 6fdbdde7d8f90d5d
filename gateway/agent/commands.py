"""`hearth eval`: replays recorded requests, and reports differences from the expected results."""

import json
import sys
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from gateway.core.declarations import AdminClient, Argument, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import write_private_file
from gateway.core.text_files.line_input import read_json_lines


class EvalCase(BaseModel, extra="forbid"):
    """Omitted fields are not checked."""

    text: Annotated[str, Field(pattern=r"\S", max_length=8000)]
    route: Literal["command", "chat", "tools"] | None = None
    tool: str | None = None
    arguments: dict[str, Any] = Field(default_factory=dict)
    person: str | None = None
    now: datetime | None = None


@declare_command("eval", "replay sentences, and report what changed")
def evaluate_cases(
    client: AdminClient,
    /,
    file: Annotated[str | None, Argument("JSON Lines of text, route, tool and arguments")] = None,
    *,
    record: Annotated[bool, Argument("draft such a file from past turns")] = False,
    offline: Annotated[bool, Argument("ask no model: check only that the tool is offered")] = False,
    as_json: bool = False,
) -> None:
    if record:
        _record_cases(client, Path(file) if file else None)
        return
    if not file:
        raise AdminError("FILE is required. Create one with `hearth eval --record FILE`.")
    (cases, report), changed_count = read_json_lines(Path(file), EvalCase), 0
    if report.skipped_count:  # a partial run could pass by accident
        raise AdminError("\n".join([f"{file} has invalid rows, so none was run:", *report.warnings]))
    for line_number, case in cases:
        request = {"text": case.text, "person": case.person, "now": case.now and case.now.timestamp()}
        actual = client.call_operation("replay_eval_case", offline=offline, **request)
        changes = _list_changes(case, actual)
        changed_count += bool(changes)
        if as_json:
            fields = {"line": line_number, "text": case.text, "changes": changes}
            print(json.dumps(fields | actual, ensure_ascii=False))
        elif changes:
            print(f"line {line_number}: {case.text!r}", *changes, sep="\n  ")
    print(f"{changed_count} of {len(cases)} changed.", file=sys.stderr if as_json else sys.stdout)
    sys.exit(1 if changed_count else 0)


def _list_changes(case: EvalCase, actual: dict[str, Any]) -> list[str]:
    pairs: list[tuple[str, Any, Any]] = [("route", case.route, actual["route"])] if case.route else []
    if "offered" in actual:
        pairs += [("tool", case.tool, "not offered")] if case.tool not in (None, *actual["offered"]) else []
    else:
        pairs += [("tool", case.tool, actual.get("tool"))] if "tool" in case.model_fields_set else []
        arguments = actual["arguments"] if isinstance(actual.get("arguments"), dict) else {}
        pairs += [(f"argument {key}", value, arguments.get(key)) for key, value in case.arguments.items()]
    return [f"{key}: expected {old!r}, got {new!r}" for key, old, new in pairs if old != new]


def _record_cases(client: AdminClient, path: Path | None) -> None:
    if path and path.exists():
        raise AdminError(f"{path} exists, and will not be overwritten. Choose another FILE.")
    lines = ""
    for case in client.call_operation("record_eval_cases"):
        case["now"] = datetime.fromtimestamp(case["now"]).astimezone().isoformat(timespec="seconds")
        lines += json.dumps(case, ensure_ascii=False) + "\n"
    if path:
        write_private_file(path.absolute(), lines.encode())
    else:
        sys.stdout.write(lines)
