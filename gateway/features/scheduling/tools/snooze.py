"""The tool `snooze`, which makes an entry that has fired fire again."""

from dataclasses import dataclass

from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.repository import ScheduleRepository
from gateway.features.scheduling.selection import EntryFinder
from gateway.features.scheduling.settings import SchedulingSettings
from gateway.features.scheduling.tools.due_times import DueTimePlanner
from gateway.features.scheduling.tools.writer import Plan, ScheduleChange, ScheduleWriter
from gateway.fleet.device_registry import Caller
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_integer_schema, build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext

_SPEC = build_tool_spec(
    "snooze",
    "Have the alarm, reminder or timer that just rang ring again later.",
    {"seconds": build_integer_schema("Leave it out for the usual wait", 1)},
)


@dataclass
class SnoozeTools:
    schedule: ScheduleRepository
    finder: EntryFinder
    due_times: DueTimePlanner
    writer: ScheduleWriter
    settings: SchedulingSettings

    def build_tools(self) -> list[Tool]:
        return [self.writer.build_tool(_SPEC, "alarms", self._plan_snooze)]

    def plan_delay(self, fired: ScheduleEntry, seconds: int, caller: Caller) -> Plan:
        formatter = FORMATTERS[caller.language]
        snoozed = fired.with_countdown(seconds, self.schedule.read_clock())
        if error := self.due_times.check_range(snoozed, caller):
            return error
        length = formatter.format_duration(seconds)
        description = formatter.render_text("describe_snooze", length=length)
        return ScheduleChange(
            [fired], [snoozed], formatter.render_text("snoozed", length=length), description
        )

    def _plan_snooze(self, arguments: Arguments, context: ToolContext) -> Plan:
        caller, seconds = context.caller, arguments.get("seconds", self.settings.snooze_minutes * 60)
        if not (fired := [entry for entry in self.finder.find_fired(None, {}, caller) if not entry.call]):
            return FORMATTERS[caller.language].build_result("nothing_to_snooze")
        return self.plan_delay(fired[-1], seconds, caller)
