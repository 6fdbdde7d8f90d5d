"""The tool `set_reminder`."""

from dataclasses import dataclass, replace

from gateway.features.scheduling.entry import ScheduleEntry
from gateway.features.scheduling.formatter import EntryFormatter
from gateway.features.scheduling.tools.due_times import (
    TIME_ARGUMENTS,
    DueTimePlanner,
    has_due_time,
    request_time,
)
from gateway.features.scheduling.tools.writer import Plan, ScheduleWriter
from gateway.fleet.device_registry import DeviceRegistry
from gateway.tools.response_formatter import FORMATTERS
from gateway.tools.schemas import build_tool_spec
from gateway.tools.tool import Arguments, Tool, ToolContext
from gateway.tools.tool_factory import build_name_schema, build_text_schema

_ARGUMENTS = TIME_ARGUMENTS | {
    "text": build_text_schema("What to remind of"),
    "person": build_name_schema("Someone else in the household, if it is not for the user"),
}
_SPEC = build_tool_spec("set_reminder", "Set a reminder, once or repeating.", _ARGUMENTS)


@dataclass
class ReminderTools:
    formatter: EntryFormatter
    due_times: DueTimePlanner
    writer: ScheduleWriter
    devices: DeviceRegistry

    def build_tools(self) -> list[Tool]:
        return [self.writer.build_tool(_SPEC, "reminders", self._plan_reminder)]

    def _plan_reminder(self, arguments: Arguments, context: ToolContext) -> Plan:
        caller, formatter = context.caller, FORMATTERS[context.caller.language]
        owner_id, text = caller.owner_id, arguments.get("text", "").rstrip(".。 ")
        if name := " ".join(arguments.get("person", "").split()):
            if not (person := self.devices.people.find_person(name) if name.isprintable() else None):
                diagnosis = "Only the household's people can be reminded."
                return formatter.build_error("no_person", diagnosis, name=name)
            if not any(device.person == person.id for device in self.devices.active_devices):
                diagnosis = "The owner can add a device for them."
                return formatter.build_error("no_device", diagnosis, name=person.name)
            owner_id = person.id
        recipient = self.formatter.format_recipient(owner_id, caller)
        if not text:
            return formatter.build_result("ask_subject", person=recipient)
        if not has_due_time(arguments):
            return request_time("reminder", arguments, caller.language, person=recipient, text=text)
        reminder = ScheduleEntry.from_context("reminder", text, context)
        reminder = replace(reminder, labels=replace(reminder.labels, owner=owner_id))
        return self.due_times.plan_entry(reminder, arguments, caller)
