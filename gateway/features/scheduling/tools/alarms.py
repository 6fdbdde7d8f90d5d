"""The tool `set_alarm`."""

from dataclasses import dataclass

from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.selection import EntryFinder
from gateway.features.scheduling.tools.due_times import (
    TIME_ARGUMENTS,
    DueTimePlanner,
    has_due_time,
    request_time,
)
from gateway.features.scheduling.tools.writer import Plan, ScheduleWriter
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext
from gateway.tools.tool_factory import build_name_schema

_ARGUMENTS = TIME_ARGUMENTS | {
    "name": build_name_schema("What it is for"),
    "move": {"type": "boolean", "description": "It replaces the user's only alarm"},
}
_SPEC = build_tool_spec("set_alarm", "Set an alarm, once or repeating.", _ARGUMENTS)


@dataclass
class AlarmTools:
    finder: EntryFinder
    due_times: DueTimePlanner
    writer: ScheduleWriter

    def build_tools(self) -> list[Tool]:
        return [self.writer.build_tool(_SPEC, "alarms", self._plan_alarm)]

    def _plan_alarm(self, arguments: Arguments, context: ToolContext) -> Plan:
        formatter, name = FORMATTERS[context.caller.language], arguments.get("name", "")
        if not has_due_time(arguments):
            return request_time("alarm", arguments, context.caller.language, name=name)
        replaced = self.finder.find_pending("alarm", {}, context.caller) if arguments.get("move") else []
        if len(replaced) > 1:
            return formatter.build_error("several_alarms", "Use change_alarm, which can select one.")
        for old in replaced:
            name = name or old.text
            arguments = {"repeat": old.rrule, **arguments} if old.rrule else arguments
        alarm = ScheduleEntry.from_context("alarm", name, context)
        return self.due_times.plan_entry(alarm, arguments, context.caller, replaced)
