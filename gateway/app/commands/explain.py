"""`hearth explain`: shows how each input line would be routed and redacted, or spoken. No side effects."""

import asyncio
import json
from datetime import datetime
from typing import Annotated

from gateway.agent.dialog import DialogState
from gateway.agent.route_planner import RoutePlanner
from gateway.app.bootstrap import create_container
from gateway.core.declarations import AdminClient, Argument, declare_command
from gateway.core.errors import AdminError
from gateway.core.paths import DataPaths
from gateway.core.settings import Settings, load_settings
from gateway.core.text_files.line_input import read_stdin_lines
from gateway.fleet.device_registry import Caller, Device
from gateway.locales import LANGUAGES
from gateway.privacy.contacts.file_import import Contact
from gateway.privacy.redaction.redactor import Redactor
from gateway.speech.engines import EngineLoader
from gateway.speech.tts.normalizer import verbalize_text
from gateway.speech.tts.text_filter import TtsTextFilter
from gateway.tools.subprocess_tools.definition import load_subprocess_tools


@declare_command("explain", "show what would become of each line of input")
def explain_lines(
    paths: DataPaths,
    client: AdminClient,
    /,
    *,
    now: Annotated[str | None, Argument("the time to assume", metavar="ISO_TIME")] = None,
    tts: Annotated[bool, Argument("show the words that the TTS engine would get")] = False,
    as_json: bool = False,
) -> None:
    settings = load_settings(paths.settings_file)
    if tts:
        _explain_tts(paths, settings, as_json=as_json)
        return
    try:
        moment = datetime.fromisoformat(now) if now else datetime.now(settings.zone)
    except ValueError:
        raise AdminError("--now: expected an ISO 8601 time, such as 2027-03-28T06:30:00+02:00.") from None
    timestamp = moment.replace(tzinfo=moment.tzinfo or settings.zone).timestamp()
    planner, redactor = asyncio.run(_load_models(paths, settings))
    planner.index_tools(load_subprocess_tools(paths)[0])  # MCP and device tools need the daemon
    if paths.store_file.exists():
        redactor.set_contacts([Contact(**contact) for contact in client.call_operation("list_contacts")])
    caller = Caller(Device("terminal", "terminal"), None, settings.language)
    for text in read_stdin_lines():
        plan = planner.plan_route(text, timestamp, DialogState(), caller)
        outbound, commands = redactor.redact_text(text), [command.to_json() for command in plan.commands]
        fields = {
            "route": plan.route,
            "outbound": outbound,
            "command": commands[0] if commands else None,
            "commands": commands,
            "reason": plan.reason,
            "local_only": plan.local_only,
        }
        summary = f"{plan.route}: {plan.reason}\n  the cloud would see: {outbound}"
        print(json.dumps(fields, ensure_ascii=False) if as_json else summary, flush=True)


def _explain_tts(paths: DataPaths, settings: Settings, *, as_json: bool) -> None:
    """Loads no model."""
    has_voice = EngineLoader(paths, settings).has_tts
    for line in read_stdin_lines():
        text = TtsTextFilter(LANGUAGES[settings.language]).feed(line, final=True)
        words = verbalize_text(text, settings.language, has_voice).strip()
        print(json.dumps({"tts_text": words}, ensure_ascii=False) if as_json else words, flush=True)


async def _load_models(paths: DataPaths, settings: Settings) -> tuple[RoutePlanner, Redactor]:
    async with create_container(paths, settings) as container:
        return await container.resolve_instance(RoutePlanner), await container.resolve_instance(Redactor)
